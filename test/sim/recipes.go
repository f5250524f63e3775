package sim

import (
	"fmt"
	"time"

	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/store"
)

// This file has the callers that do more with a lock than hold it.

const (
	// remembered is for how long the success of work that is done once counts.
	remembered = 500 * time.Millisecond
	// hearsWithin is how soon a holder must hear of its revocation, if nothing is wrong.
	hearsWithin = time.Second
)

// once runs work that is to succeed once, or gets its result.
func (r *run) once(c *client, want core.Want) {
	want.MinHold, want.Memory = 0, store.Memory{Keep: remembered}
	call := r.request(c, want)
	h := c.take(call, nil)
	if h == nil {
		if call.Failure.Outcome == store.Finished {
			r.gotResult(want.Key, call.Value)
		}
		return
	}
	if r.work(c); r.IntN(3) == 0 {
		h.unlock()
		return
	}
	r.see("success", 1)
	value, end := fmt.Sprint("result of ", h.core.Owner().Name), c.newCall()
	result := r.succeeds(want.Key, value)
	result.stored = c.await(want.Key, end, core.Unlock{Waiter: &end.Waiter, Hold: &h.core, Result: &value}) && !h.lost
}

// upgrade writes inside a read, while another goroutine may read there. The library has a
// mutex beside the lock where this has a flag.
func (r *run) upgrade(c *client, want core.Want) {
	r.upgrading = true
	defer func() { r.upgrading = false }()
	want.Mode, want.Terms = store.Read, core.Terms{Upgradeable: true}
	read := c.take(r.request(c, want), nil)
	if read == nil {
		return
	}
	for range oneOf(r, 1, 2) {
		if r.IntN(2) == 0 {
			r.spawn(c, func() { r.nest(read) })
		}
		turn := c.take(r.request(c, want), read)
		if turn == nil {
			break
		}
		write := core.Want{Lock: want.Lock, Terms: core.Terms{Over: read.core.Owner().Name}}
		write.Mode, write.Upgrade = store.Write, true
		call := r.request(c, write)
		call.Turn, call.hold.parent = &turn.core, turn
		if c.await(want.Key, call, core.Acquire{Waiter: &call.Waiter}) {
			r.see("upgrade", 1)
			r.use(call.hold)
		} else {
			turn.unlock()
		}
	}
	read.unlock()
}

// revoke has some client ask h to stop, and works on for long enough to hear of that.
func (r *run) revoke(h *hold) {
	operator, owner, asked := r.someClient(), h.core.Owner().Name, false
	r.owner(owner).revoked = true
	operator.soon(func() {
		operator.store.Revoke(h.want.Key, store.Holder{Owner: owner}, "why", func(result store.Result) { asked = result.Outcome == store.Done })
	})
	if h.client.Sleep(hearsWithin); h.revoked {
		r.see("revocation", 1)
	} else if asked && !h.ended && r.Faults == 0 && !h.client.pollOnly && r.owner(owner).heir == "" {
		r.fail(holderHears, "%v has not heard of its revocation", h)
	}
}

// lead goes on as a campaign does, and changes the leader's value.
func (r *run) lead(c *client, want core.Want, ticket *core.Ticket) {
	h := c.resume(want, ticket, c.owners.Next(store.Traits{Token: ticket.Token, Value: "first"}))
	if h == nil {
		return
	}
	for _, value := range []string{"second", "third"} {
		r.spawn(c, func() {
			call := c.newCall()
			if r.work(c); c.await(want.Key, call, core.Show{Waiter: &call.Waiter, Hold: &h.core, Value: value}) {
				r.see("new value", 1)
			}
		})
	}
	c.Sleep(r.upTo(8 * r.latency))
	r.use(h)
}
