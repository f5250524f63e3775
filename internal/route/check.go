package route

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/driver"
	"github.com/redlatch/redlatch/internal/guard"
)

// On a cluster every primary is checked, and not only those that have granted a lock. A
// lock's slot can move without its holder hearing of that, until its next renewal.

const (
	// maxChecks is how many checks of one primary may be under way. The second is for when the first hangs.
	maxChecks = 2
	// listEvery is how often a client that holds locks asks which primaries a cluster has. It does
	// so every relistEvery while one of them fails its checks, since another may be taking its place.
	listEvery   = 5 * time.Second
	relistEvery = 500 * time.Millisecond
)

// checks is what a Router checks. It is guarded by the Router's mutex.
type checks struct {
	shards   []*shard
	listing  bool
	listedAt time.Duration
}

// A checker follows the checks of one shard, as their batch.Handler.
type checker struct {
	underWay atomic.Int32
	failed   atomic.Bool // the last one has
}

func (*checker) Withdrawn() bool { return false }
func (*checker) Leaving() bool   { return true }
func (*checker) Late()           {}
func (*checker) Recycle()        {}

func (c *checker) Finish(r batch.Result) {
	c.failed.Store(r.Err != nil)
	c.underWay.Add(-1)
}

// Check has the marker of each primary read, unless that has just been done. It returns at once, and
// OnLoss hears of any change.
func (r *Router) Check() {
	r.mu.Lock()
	defer r.mu.Unlock()
	now, interval := r.Sched.Now(), listEvery
	for _, s := range r.checks.shards {
		hanging := s.checker.underWay.Load() >= maxChecks
		if hanging || s.checker.failed.Load() {
			interval = relistEvery
		}
		if !hanging {
			s.checker.underWay.Add(1)
			s.batcher.Add(&batch.Call{
				Key: guard.Key(r.Guard.Prefix), Proof: batch.OnPrimary, Priority: batch.Release, Handler: &s.checker,
				Deadline: now + CallTimeout, LeaveBy: now + CallTimeout,
			})
		}
	}
	if c := &r.checks; r.Driver.Clustered() && !c.listing && now >= c.listedAt+interval {
		c.listing, c.listedAt = true, now
		r.Sched.Go(r.listShards)
	}
}

func (r *Router) listShards() {
	nodes, err := bounded(context.Background(), r.primariesWithLocks)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.checks.listing = false
	if err != nil {
		return
	}
	shards := make([]*shard, len(nodes))
	for i, node := range nodes {
		shards[i] = r.shardOn(node)
	}
	r.checks.shards = shards
}

// primariesWithLocks returns all primaries, or under a prefix with a hash tag the one that has its slot.
func (r *Router) primariesWithLocks(ctx context.Context) ([]driver.Node, error) {
	nodes, err := r.Driver.Primaries(ctx) // This also has the slots read again.
	if _, spread := guard.ClusterKey(r.Guard.Prefix, 1); spread || err != nil {
		return nodes, err
	}
	node, err := r.Driver.Primary(ctx, guard.Key(r.Guard.Prefix))
	return []driver.Node{node}, err
}
