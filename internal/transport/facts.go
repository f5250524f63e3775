package transport

import (
	"cmp"
	"context"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	factsLife   = time.Second
	refusalLife = time.Minute
)

// facts is what INFO last said about a primary. INFO rides along with calls
// that are leaving anyway, so it costs no round trip and no idle traffic.
type facts struct {
	mu         sync.Mutex
	goodUntil  time.Time
	standalone bool
	noMerging  bool
	runID      string
	promotion  string // the replication id that it was last promoted from
	replicated bool   // it has had a replica since it became the primary
}

func (f *facts) stale() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return time.Until(f.goodUntil) <= 0
}

func (f *facts) doubt() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.goodUntil = time.Time{}
}

// canMerge is true only on a server that says it is standalone, since a proxy
// may route a script by its first key alone.
func (f *facts) canMerge() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.standalone && !f.noMerging
}

func (f *facts) stopMerging() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.noMerging = true
}

func (f *facts) hasReplicas() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.replicated
}

// A probe is two commands because Redis 6.2 takes one section at a time.
type probe struct{ server, replication *redis.InfoCmd }

func newProbe(ctx context.Context) *probe {
	return &probe{redis.NewInfoCmd(ctx, "info", "server"), redis.NewInfoCmd(ctx, "info", "replication")}
}

func (p *probe) addTo(ctx context.Context, pipe redis.Pipeliner) {
	if p != nil {
		_ = pipe.Process(ctx, p.server)
		_ = pipe.Process(ctx, p.replication)
	}
}

// learn takes in a probe's answers. It reports false if the server could not
// answer just now.
func (s *server) learn(p *probe) bool {
	err := cmp.Or(p.server.Err(), p.replication.Err())
	if err != nil && (passing(err) || !fromServer(err) || redis.IsAuthError(err)) {
		return false
	}
	if err != nil {
		s.sender.Warn("the server refuses INFO; not merging calls, and waiting for replicas only with WithReplicas", err)
	}

	f := &s.facts
	f.mu.Lock()
	defer f.mu.Unlock()
	if err != nil {
		f.goodUntil = time.Now().Add(refusalLife)
		return true
	}
	f.goodUntil = time.Now().Add(factsLife)
	server, replication := p.server.Val()["Server"], p.replication.Val()["Replication"]
	f.standalone = cmp.Or(server["redis_mode"], server["server_mode"]) == "standalone"

	// A primary that is cut off from its replicas soon lists none, so only a
	// new reign clears the memory of them.
	promotion := strings.Trim(replication["master_replid2"], "0")
	if server["run_id"] != f.runID || promotion != "" && promotion != f.promotion {
		f.runID, f.promotion, f.replicated = server["run_id"], promotion, false
	}
	for _, value := range replication {
		f.replicated = f.replicated || strings.Contains(value, "state=online")
	}
	return true
}
