package transport

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// CallTimeout bounds every call, on top of the time allowed to replicas.
const CallTimeout = 5 * time.Second

// AutoReplicas asks for one replica once the primary has been seen with any.
const AutoReplicas = -1

// Config is how a Sender treats its servers.
type Config struct {
	Replicas       int // how many must acknowledge, or AutoReplicas
	ReplicaTimeout time.Duration
	Logger         *slog.Logger
}

// A Sender sends calls to one server, one Sentinel group or one cluster.
type Sender struct {
	cfg     Config
	rdb     redis.UniversalClient
	cluster clusterClient // nil unless rdb is one
	front   *lane
	warned  sync.Map

	mu     sync.Mutex
	shards map[string]*server
}

// New returns a Sender on rdb. It does no I/O.
func New(rdb redis.UniversalClient, cfg Config) (*Sender, error) {
	if rdb == nil || rdb == (*redis.Client)(nil) || rdb == (*redis.ClusterClient)(nil) {
		return nil, errors.New("the Redis client is nil")
	}
	switch rdb.(type) {
	case *redis.Ring, *redis.MultiDBClient:
		return nil, fmt.Errorf("a %T moves keys when a server fails, which would give a lock two holders", rdb)
	case *redis.AutoPipeliner:
		return nil, errors.New("an AutoPipeliner cannot wait for replicas: pass the client that it wraps")
	}
	s := &Sender{cfg: cfg, rdb: rdb}
	if cluster, ok := rdb.(clusterClient); ok {
		s.cluster = cluster
		s.shards = make(map[string]*server)
		s.front = &lane{fly: s.route}
	} else {
		s.front = &newServer(s, rdb).lane
	}
	return s, nil
}

// Send starts c and returns at once.
func (s *Sender) Send(c *Call) {
	c.deadline = time.Now().Add(CallTimeout)
	if c.Ack {
		c.deadline = c.deadline.Add(s.cfg.ReplicaTimeout)
	}
	s.front.push(c)
}

// Name is the server's address, for error messages.
func (s *Sender) Name() string {
	switch rdb := s.rdb.(type) {
	case *redis.Client:
		return rdb.Options().Addr
	case *redis.ClusterClient:
		return fmt.Sprint(rdb.Options().Addrs)
	}
	return fmt.Sprintf("%T", s.rdb)
}

// Warn logs what the client has to do without, once for each message.
func (s *Sender) Warn(message string, cause error) {
	if _, said := s.warned.LoadOrStore(message, true); !said {
		s.cfg.Logger.Warn("redlatch: "+message, "server", s.Name(), "cause", cause)
	}
}
