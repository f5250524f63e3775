package sim

import (
	"context"
	"slices"
	"time"

	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/store"
)

// This file has the callers that do more with a lock than hold it.

// hearsWithin is how soon a holder must hear of its revocation, if nothing is wrong.
const hearsWithin = time.Second

// upgrade writes inside an upgradeable read, while another goroutine may read there.
func (r *run) upgrade(read *hold) {
	c := read.client
	for range oneOf(r, 1, 2) {
		if r.IntN(2) == 0 {
			r.spawn(c, func() { r.nest(read) })
		}
		if r.IntN(4) == 0 && r.abortTransfer(read) {
			return
		}
		want := core.Want{Lock: store.Lock{Key: read.want.Key, Mode: store.Write}, Terms: core.Terms{Fenced: r.IntN(4) == 0}}
		if write := r.request(c, read.scope, want).take(); write != nil {
			r.see("upgrade", 1)
			r.use(write)
		}
	}
}

// abortTransfer gives a transfer up before any answer can come, so that it is not known whether it has
// run. It reports whether the hold has been transferred all the same.
func (r *run) abortTransfer(h *hold) bool {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	h.client.After(r.latency/4, cancel)
	_, transferred := h.transfer(ctx)
	return transferred
}

// downgrade reads inside a write, perhaps with another lock in between, and unlocks the write first.
func (r *run) downgrade(write *hold) {
	c, around := write.client, write.scope
	var between *hold
	if want := r.someWant(); want.Key != write.want.Key && r.IntN(2) == 0 {
		want.Lease, want.MaxHold = oneOf(r, 0, 100*time.Millisecond), 0
		between = r.limited(r.request(c, around, want)).take()
	}
	if between != nil {
		around = between.scope
		defer between.unlock()
	}
	want := core.Want{Lock: store.Lock{Key: write.want.Key, Mode: store.Read, Upgradeable: r.IntN(3) == 0}}
	read := r.request(c, around, want).take()
	wasLive := read != nil && read.scope.Context().Err() == nil
	write.unlock()
	if read == nil {
		return
	}
	r.see("downgrade", 1)
	if wasLive && write.scope.outer == nil && !write.revoked && !read.revoked && !read.scope.hasLoss() && (between == nil || !between.revoked) && read.scope.Context().Err() != nil {
		r.fail(readOutlives, "the context of %v has ended", read)
	}
	if between != nil && between.want.Lease > 0 {
		c.Sleep(between.want.Lease)
	}
	r.use(read)
}

// revoke has some client ask h to stop, and works on for long enough to hear of that.
func (r *run) revoke(h *hold) {
	operator, owner, asked := r.someClient(), h.owner(), false
	r.owner(owner).revoked = true
	operator.soon(func() {
		operator.store.Revoke(h.want.Key, store.Holder{Owner: owner}, "why", func(result store.Result) { asked = result.Outcome == store.Done })
	})
	if h.client.Sleep(hearsWithin); h.revoked {
		r.see("revocation", 1)
	} else if asked && !h.ended && r.Faults == 0 && !h.client.pollOnly && r.owner(owner).recipient == "" {
		r.fail(holderHears, "%v has not heard of its revocation", h)
	}
}

// lead campaigns, and changes the leader's value.
func (r *run) lead(c *client, want core.Want) {
	want.Fenced = true
	k := r.request(c, nil, want)
	k.verb = campaign
	h := k.take()
	if h == nil {
		return
	}
	for _, value := range []string{"second", "third"} {
		r.spawn(c, func() {
			if r.work(c); h.single.Show(r.context(c), value) == nil {
				r.see("new value", 1)
			}
		})
	}
	c.Sleep(r.upTo(8 * r.latency))
	r.use(h)
}

// transfer passes a hold on as a ticket, and reports whether it has.
func (r *run) transfer(h *hold) bool {
	ctx, cancel := context.WithCancel(r.context(h.client))
	defer cancel()
	if r.IntN(3) == 0 {
		h.client.After(r.while(), cancel)
	}
	tk, transferred := h.transfer(ctx)
	if !transferred {
		return false
	}
	want := core.Want{Lock: tk.Holder().Lock, Terms: core.Terms{Fenced: h.want.Fenced}}
	for _, c := range []*client{r.someClient(), r.someClient()}[:oneOf(r, 1, 1, 2)] { // At most one may succeed.
		r.spawn(c, func() {
			ctx := context.Background()
			if r.IntN(4) == 0 && c.library.RenewTicket(ctx, tk, 0) == nil {
				r.see("renewed ticket", 1)
			}
			k := c.newCall(nil, want)
			k.verb, k.ticket, k.patience.OneAttempt = resume, tk, true
			if h := k.take(); h != nil {
				r.use(h)
			}
		})
	}
	if r.IntN(8) == 0 {
		c := r.someClient()
		r.spawn(c, func() {
			if c.library.ReleaseTicket(context.Background(), tk) == nil {
				r.see("released ticket", 1)
			}
		})
	}
	return true
}

// several returns a call to All or Any, on two or more of the run's locks.
func (r *run) several(c *client, outer *scope) *call {
	var wants []core.Want
	for range 2 * len(r.locks) {
		want := r.someWant()
		if !slices.ContainsFunc(wants, func(other core.Want) bool { return other.Key == want.Key }) {
			wants = append(wants, want)
		}
	}
	k := r.request(c, outer, wants...)
	k.verb = oneOf(r, all, anyOne)
	return k
}

// takeAnother takes other locks under h. It waits only for a while, since not every cycle can be found.
func (r *run) takeAnother(h *hold) {
	k := r.request(h.client, h.scope, r.someWant())
	if r.IntN(2) == 0 {
		k = r.several(h.client, h.scope)
	}
	if inner := r.limited(k).take(); inner != nil {
		r.use(inner)
	}
}

// tangle takes exclusive locks one inside another in any order, and counts on deadlock detection.
func (r *run) tangle(c *client, outer *scope, locks ...store.Lock) {
	want := core.Want{Lock: locks[0]}
	if want.Upgradeable && outer != nil && outer.holds[0].want.Key == want.Key && r.IntN(2) == 0 {
		want.Lock = store.Lock{Key: want.Key, Mode: store.Write}
	}
	k := c.newCall(outer, want)
	switch other := oneOf(r, r.locks...); r.IntN(8) {
	case 0, 1: // A wait that has ended is no part of a cycle.
		k.patience.Wait = time.Second + r.upTo(time.Second)
	case 2:
		if other.Key != want.Key {
			k.verb, k.wants = all, append(k.wants, core.Want{Lock: other})
		}
	}
	h := k.take()
	if h == nil && outer != nil && k.patience.Wait > 0 {
		c.Sleep(foundWithin) // The holds around it go on, for long enough to be taken for a part of a cycle.
	}
	if h == nil {
		return
	}
	c.Sleep(r.upTo(oneOf(r, 20*r.latency, 20*r.latency, 2*time.Second)))
	switch other := oneOf(r, r.locks...); {
	case len(locks) == 1:
	case outer == nil && r.IntN(3) == 0:
		// Two goroutines each re-enter the lock and take another, in opposite orders.
		finished := make(chan struct{})
		r.spawn(c, func() { r.tangle(c, h.scope, locks[0], other); close(finished) })
		r.tangle(c, h.scope, other, locks[0])
		c.Wait(finished, nil, nil)
	default:
		r.tangle(c, h.scope, locks[1:]...)
	}
	h.unlock()
}
