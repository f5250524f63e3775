// Package route takes each call to the primary that holds its key, and on a
// cluster follows the key when it moves.
package route

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/driver"
	"github.com/redlatch/redlatch/internal/primary"
	"github.com/redlatch/redlatch/internal/sched"
)

const (
	// CallTimeout bounds every call. It includes replicaShare for the replicas, and
	// is longer for a call that allows them more.
	CallTimeout  = 5 * time.Second
	replicaShare = time.Second

	rerouteDelay = 20 * time.Millisecond
	maxFailures  = 3
)

// A Router sends calls to one server, one Sentinel group or one cluster.
type Router struct {
	*primary.Deployment
	// front is where calls start: the only shard's batcher, or on a cluster one
	// that distributes them.
	front *batch.Batcher

	mu     sync.Mutex
	shards map[driver.Node]*shard
	checks checks
}

type shard struct {
	endpoint *primary.Endpoint
	batcher  *batch.Batcher
	node     driver.Node
	checker  checker
	// congestion is the node's, as a string, from when a batch was last seen to stall. It is
	// noted beforehand because asking the Redis client can block.
	congestion atomic.Value
}

func (s *shard) noteCongestion(stalled bool) {
	reason := ""
	if stalled {
		reason = s.node.Congestion()
	}
	s.congestion.Store(reason)
}

// New returns a Router on d. It does no I/O.
func New(d driver.Driver, s sched.Scheduler, cfg primary.Config) *Router {
	r := &Router{Deployment: &primary.Deployment{Config: cfg, Driver: d, Sched: s}, shards: make(map[driver.Node]*shard)}
	if d.Clustered() {
		r.front = batch.New(s, r.distribute)
		r.checks.listedAt = -listEvery // The first check lists the primaries.
	} else {
		only, _ := r.shardFor(context.Background(), "") // Only a cluster has to look it up.
		r.front = only.batcher
	}
	return r
}

// Send starts c and returns at once. It gives c a Deadline unless that is set. If
// leaveWithin is above zero, c is given up unless it has left by then.
func (r *Router) Send(c *batch.Call, leaveWithin time.Duration) {
	now := r.Sched.Now()
	if c.Deadline == 0 {
		c.Deadline = now + CallTimeout
		if c.Proof == batch.Acknowledged {
			c.Deadline += max(r.ReplicaTimeout-replicaShare, 0)
		}
	}
	// When more calls come than Redis can serve, those that leave have all waited for as long as they
	// may. If no time were left for their answers then, none would count.
	c.LeaveBy = c.Deadline - (c.Deadline-now)/5
	if leaveWithin > 0 {
		c.LeaveBy = min(c.LeaveBy, now+min(leaveWithin, CallTimeout))
	}
	r.front.Add(c)
}

// Publisher returns the server that holds key. It may block.
func (r *Router) Publisher(ctx context.Context, key string) (primary.Publisher, error) {
	s, err := r.shardFor(ctx, key)
	if err != nil {
		return primary.Publisher{}, err
	}
	return s.endpoint.Publisher(), nil
}

// Silence is batch.ErrNoAnswer, with the reason if calls are held up in this process.
// It does not block, so it may be called under a mutex.
func (r *Router) Silence() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.shards {
		if reason, _ := s.congestion.Load().(string); reason != "" {
			return fmt.Errorf("%w, and %s", batch.ErrNoAnswer, reason)
		}
	}
	return batch.ErrNoAnswer
}

func (r *Router) shardFor(ctx context.Context, key string) (*shard, error) {
	node, err := r.Driver.Primary(ctx, key)
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.shardOn(node), nil
}

// shardOn is called with the mutex held.
func (r *Router) shardOn(node driver.Node) *shard {
	if r.shards[node] == nil {
		endpoint := primary.NewEndpoint(r.Deployment, node, r.failed)
		s := &shard{endpoint: endpoint, batcher: batch.New(r.Sched, endpoint.Send), node: node}
		r.shards[node], s.batcher.OnTick = s, s.noteCongestion
		r.checks.shards = append(r.checks.shards, s)
	}
	return r.shards[node]
}

// distribute gives each shard of a cluster its calls, all at once so that they share a batch.
func (r *Router) distribute(ctx context.Context, calls []*batch.Call) {
	var nodes []driver.Node
	var groups [][]*batch.Call
	for i, c := range calls {
		node, err := r.Driver.Primary(ctx, c.Key)
		if err != nil {
			for _, c := range calls[i:] {
				c.Finish(batch.Result{Err: r.JudgeLogin(err)})
			}
			break
		}
		at := slices.Index(nodes, node)
		if at < 0 {
			at, nodes, groups = len(nodes), append(nodes, node), append(groups, nil)
		}
		groups[at] = append(groups[at], c)
	}
	for at, node := range nodes {
		r.mu.Lock()
		s := r.shardOn(node)
		r.mu.Unlock()
		s.batcher.Add(groups[at]...)
	}
}

// failed ends c with err, unless the cluster may do better in a moment. A check is about one node, and goes to no other.
func (r *Router) failed(c *batch.Call, err error) {
	rerouted := driver.Rerouted(err)
	if !rerouted {
		c.Failures++
	}
	mayPass := (driver.Passing(err) || !driver.FromServer(err)) && !driver.Permanent(err) && c.Failures <= maxFailures
	if r.Driver.Clustered() && !c.Finished() && c.Script != nil && (rerouted || mayPass) {
		r.Driver.Reload()
		c.Keep()
		r.Sched.After(rerouteDelay, func() { r.front.Add(c) })
	} else {
		c.Finish(batch.Result{Err: err})
	}
}
