package transport

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/internal/primary"
)

// CallTimeout bounds every call, on top of the time allowed to replicas.
const CallTimeout = 5 * time.Second

// AutoReplicas asks for one replica of a primary that has had any.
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
	rdb     client
	front   *lane
	servers primary.Memory

	loggedIn   atomic.Bool // the credentials have worked
	hooksAgree atomic.Bool // a cluster client and its nodes send the same keys
	warned     sync.Map

	mu        sync.Mutex
	endpoints map[string]*endpoint // by address on a cluster; otherwise one, under ""
}

// New returns a Sender on rdb. It does no I/O.
func New(rdb redis.UniversalClient, cfg Config) (*Sender, error) {
	c, err := newClient(rdb)
	if err != nil {
		return nil, err
	}
	s := &Sender{cfg: cfg, rdb: c, endpoints: make(map[string]*endpoint)}
	if s.Clustered() {
		s.front = &lane{fly: s.route}
	} else {
		s.endpoints[""] = newEndpoint(s, c)
		s.front = &s.endpoints[""].lane
	}
	return s, nil
}

// Send starts c and returns at once.
func (s *Sender) Send(c *Call) {
	c.deadline = time.Now().Add(CallTimeout)
	if c.Proof == Acknowledged {
		c.deadline = c.deadline.Add(s.cfg.ReplicaTimeout)
	}
	s.front.push(c)
}

// Name is the server's address, for error messages.
func (s *Sender) Name() string { return s.rdb.name() }

// Warn logs what the client has to do without, once for each message.
func (s *Sender) Warn(message string, cause error) {
	if _, said := s.warned.LoadOrStore(message, true); !said {
		s.cfg.Logger.Warn("redlatch: "+message, "server", s.Name(), "cause", cause)
	}
}
