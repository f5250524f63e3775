package redlatch

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redlatch/redlatch/internal/store"
	redisstore "github.com/redlatch/redlatch/internal/store/redis"
)

const (
	// A wait is looked into once it is suspectAfter old, and then every searchEvery.
	suspectAfter = time.Second
	searchEvery  = 400 * time.Millisecond
	// A search follows at most longestCycle locks in a row, and reads at most widestSearch.
	longestCycle = 8
	widestSearch = 256
)

// A cycleStep is a lock, its holder, and that holder's wait for the next lock.
type cycleStep struct {
	key, holder string
	wait        redisstore.Wait
}

// A detector looks for a cycle through one wait.
type detector struct {
	client *Client
	holds  []*holdState // the caller's exclusive ones
	wait   redisstore.Wait
}

// watchForDeadlock returns a context that ends when waitCtx, which may be nil, does, or when
// the wait for key under the holds of ctx is to be given up.
func (c *Client) watchForDeadlock(ctx, waitCtx context.Context, key string) (_ context.Context, stop func()) {
	innermost, _ := HoldFrom(ctx)
	if innermost == nil {
		return waitCtx, func() {}
	}
	waitCtx, cancel := context.WithCancelCause(cmp.Or(waitCtx, context.Background()))
	timer := time.AfterFunc(suspectAfter, func() {
		d := detector{client: c, wait: redisstore.Wait{ID: c.owners.Next(store.Traits{}), Key: key}}
		for h := range innermost.outwards() {
			// Others wait for an upgradeable read at its gate.
			if s := cmp.Or(h.state.gate(), h.state); s.client == c && s.core.Mode().Exclusive() {
				d.holds = append(d.holds, s)
			}
		}
		if cycle := d.run(waitCtx); cycle != nil {
			cancel(verdict{d.describe(cycle)})
		}
	})
	return waitCtx, func() { timer.Stop(); cancel(nil) }
}

// run returns a cycle in which this wait is the youngest, or nil when ctx ends. Only the
// youngest finds it, so it ends for exactly one.
func (d *detector) run(ctx context.Context) []cycleStep {
	if len(d.holds) == 0 {
		return nil
	}
	defer d.publish(redisstore.Wait{ID: d.wait.ID})
	var suspected []cycleStep
	for ; ctx.Err() == nil && d.client.waits.Err() == nil; d.client.pause(ctx, searchEvery, nil) {
		if d.wait.Began == 0 {
			if d.wait.Began = d.read(ctx, d.wait.Key).ServerTime; d.wait.Began == 0 {
				continue
			}
		}
		d.wait.Round++
		d.publish(d.wait)

		// The steps are read at different moments, and a wait that has ended may still be on
		// record. A cycle is real once each wait in it has been published again.
		cycle := d.search(ctx)
		same := func(a, b cycleStep) bool { return a.holder == b.holder && a.wait.ID == b.wait.ID }
		later := func(a, b cycleStep) bool { return a.wait.Round > b.wait.Round }
		if !slices.EqualFunc(cycle, suspected, same) {
			suspected = cycle
		} else if cycle != nil && slices.EqualFunc(cycle, suspected, later) {
			return cycle
		}
	}
	return nil
}

func (d *detector) publish(w redisstore.Wait) {
	for _, s := range d.holds {
		if s.ended() != nil {
			d.client.nodes[0].PublishWait(s.core.Owner(), redisstore.Wait{ID: w.ID})
		} else {
			d.client.nodes[0].PublishWait(s.core.Owner(), w)
		}
	}
}

// read returns nothing after an error, so that the search finds no cycle this time.
func (d *detector) read(ctx context.Context, key string) redisstore.AwaitedResult {
	r, _ := call(ctx, d.client, key, func(done func(redisstore.AwaitedResult)) { d.client.nodes[0].Awaited(key, done) })
	return r
}

// search follows older waits, breadth first, until it comes back to its own.
func (d *detector) search(ctx context.Context) []cycleStep {
	type path struct {
		steps []cycleStep
		next  string
	}
	paths, seen := []path{{next: d.wait.Key}}, map[string]bool{d.wait.Key: true}
	for i := 0; i < min(len(paths), widestSearch); i++ {
		from := paths[i]
		r := d.read(ctx, from.next)
		slices.SortFunc(r.Waits, byAge) // The same cycle must be found each time.
		for _, w := range r.Waits {
			steps := append(slices.Clip(from.steps), cycleStep{from.next, r.Holder, w})
			if w.ID == d.wait.ID {
				return steps
			} else if byAge(w, d.wait) < 0 && !seen[w.Key] && len(steps) < longestCycle {
				seen[w.Key], paths = true, append(paths, path{steps, w.Key})
			}
		}
	}
	return nil
}

func byAge(a, b redisstore.Wait) int {
	return cmp.Or(cmp.Compare(a.Began, b.Began), cmp.Compare(a.ID, b.ID))
}

func (d *detector) describe(cycle []cycleStep) error {
	var steps []string
	for _, step := range cycle {
		steps = append(steps, fmt.Sprintf("%.100q, held by %s", d.client.name(step.key), newHolder(step.holder).labelled()))
	}
	e := newError(d.client.name(d.wait.Key), ErrDeadlock, "deadlock: the caller waits for %s, which is the caller", strings.Join(steps, ", which waits for "))
	e.Holder = newHolder(cycle[0].holder)
	return e
}
