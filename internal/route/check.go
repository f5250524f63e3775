package route

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/guard"
)

// On a cluster every primary is checked, and not only those that have granted a lock. A
// lock's slot can move without its holder hearing of that, until its next renewal.

const (
	// maxChecks is how many checks of one primary may be under way. The second is for when the first hangs.
	maxChecks = 2
	// listEvery is how often a client that holds locks asks which primaries a cluster has.
	listEvery = 5 * time.Second
)

// checks is what a Router checks. It is guarded by the Router's mutex.
type checks struct {
	targets []*target
	listing bool
	listAt  time.Duration
}

// A target is a key on each primary. Checks go by the key, so they follow a failover.
type target struct {
	key      string
	underWay atomic.Int32
}

func (*target) Withdrawn() bool       { return false }
func (*target) Leaving() bool         { return true }
func (*target) Late()                 {}
func (t *target) Finish(batch.Result) { t.underWay.Add(-1) }

// Check has the marker of each primary read, unless that has just been done. It returns at once, and
// OnLoss hears of any change.
func (r *Router) Check() {
	r.mu.Lock()
	targets, now := r.checks.targets, r.Sched.Now()
	lists := r.Driver.Clustered() && !r.checks.listing && now >= r.checks.listAt
	if lists {
		r.checks.listing, r.checks.listAt = true, now+listEvery
	}
	r.mu.Unlock()

	for _, t := range targets {
		if t.underWay.Load() < maxChecks {
			t.underWay.Add(1)
			r.Send(&batch.Call{Key: t.key, Proof: batch.OnPrimary, Priority: batch.Release, Handler: t}, 0)
		}
	}
	if lists {
		r.Sched.Go(r.listTargets)
	}
}

func (r *Router) listTargets() {
	keys, err := r.MarkerKeys(context.Background())
	r.mu.Lock()
	defer r.mu.Unlock()
	r.checks.listing = false
	if err != nil {
		return // The targets that are known still follow their slots.
	}
	known := r.checks.targets
	r.checks.targets = nil
	for _, key := range keys {
		t := &target{key: key}
		if i := slices.IndexFunc(known, func(t *target) bool { return t.key == key }); i >= 0 {
			t = known[i]
		}
		r.checks.targets = append(r.checks.targets, t)
	}
}

// MarkerKeys returns a key on each primary that can have locks: on a cluster, that of its marker.
func (r *Router) MarkerKeys(ctx context.Context) ([]string, error) {
	if !r.Driver.Clustered() {
		return []string{guard.Key(r.Guard.Prefix)}, nil
	}
	return bounded(ctx, func(ctx context.Context) (keys []string, err error) {
		unfound, err := r.Driver.Primaries(ctx)
		for n := 0; err == nil && len(unfound) > 0; n++ {
			key, exists := guard.ClusterKey(r.Guard.Prefix, n)
			if !exists {
				break
			}
			owner, err := r.Driver.Primary(ctx, key)
			if err != nil {
				return nil, err
			}
			if i := slices.Index(unfound, owner); i >= 0 {
				keys, unfound = append(keys, key), slices.Delete(unfound, i, i+1)
			}
		}
		return keys, err
	})
}
