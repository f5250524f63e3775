package sim

import (
	"slices"
	"time"

	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/engine"
	"github.com/redlatch/redlatch/internal/store"
	"github.com/redlatch/redlatch/internal/store/redis"
)

// A client is the real engine and the real stores, in a process of its own.
type client struct {
	*process
	name   string
	engine *engine.Engine
	store  store.Store
	owners *redis.Owners
	links  []*link
	// requests are those that the engine has made and that have no answer yet.
	requests []*storeRequest
	checker  *checker
	pollOnly bool
	guarded  bool
	// troubles are the times in which its calls were not answered promptly.
	troubles []interval
}

// A hold is an engine.Holder, and what the checker knows of it.
type hold struct {
	core   core.Hold
	client *client
	want   core.Want
	parent *hold

	resumed              bool
	deadline             core.Instant
	ended, lost, revoked bool
}

func (h *hold) Extended(deadline core.Instant) {
	if deadline < h.deadline {
		h.client.checker.fail("a lease only grows", "the deadline of %v has moved back", h)
	}
	h.deadline = deadline
}

func (h *hold) Renewed(time.Duration, core.Failure) {}

func (h *hold) Reclaimed() { h.client.checker.reclaimed(h) }

func (h *hold) Revoked(string) { h.revoked = true }

func (h *hold) Ended(loss *core.Loss) {
	h.ended, h.lost = true, loss != nil
	h.client.checker.ended(h, loss)
}

// A call is an engine.Caller.
type call struct {
	core.Waiter
	client *client
	hold   *hold // the one that it asks for, if any
	wake   func()
	woken  bool
	waited bool
}

func (c *call) Blocked(string, error) { c.waited = true }

func (*call) Precedes(engine.Caller) {}

func (c *call) Wake() {
	if c.woken {
		c.client.checker.fail("a waiter is woken once", "a call of %s was woken again", c.client.name)
		return
	}
	if c.woken = true; c.hold != nil && c.Failure.Reason == core.None {
		c.client.checker.started(c.hold, c.waited)
	}
	c.client.soon(c.wake)
}

func (c *client) newCall() *call {
	call := &call{client: c, wake: c.waker()}
	call.Caller = call
	return call
}

// newRequest returns a call for a hold.
func (c *client) newRequest(want core.Want, once bool) *call {
	call := c.newCall()
	call.hold = &hold{client: c, want: want}
	call.hold.core.Caller = call.hold
	call.Request = core.Request{Want: want, Once: once, Hold: &call.hold.core}
	return call
}

// await gives the lock on key an event, and blocks until its call has been woken. It
// reports whether that succeeded.
func (c *client) await(key string, call *call, event core.Event) bool {
	began := c.loop.now
	c.engine.Step(key, event)
	c.loop.block()
	c.checker.served(c, began)
	if call.Forgotten() { // The engine would use it again, so an event that still finds it wakes it twice.
		call.Waiter = core.Waiter{Caller: call, Request: call.Request, Failure: call.Failure, Ticket: call.Ticket, Value: call.Value}
	}
	return call.Failure.Reason == core.None
}

// cancel ends a call, as its context or its limit would.
func (c *client) cancel(key string, call *call, overdue bool) {
	if !call.woken {
		c.engine.Step(key, core.Cancel{Waiter: &call.Waiter, Overdue: overdue})
	}
}

// take returns the hold that call asks for, inside parent if there is one, or nil.
func (c *client) take(call *call, parent *hold) *hold {
	var event core.Event = core.Acquire{Waiter: &call.Waiter}
	if call.hold.parent = parent; parent != nil {
		event = core.Nest{Waiter: &call.Waiter, Parent: &parent.core}
	}
	if !c.await(call.Key, call, event) {
		return nil
	}
	return call.hold
}

func (c *client) resume(want core.Want, ticket *core.Ticket, owner string) *hold {
	call := c.newRequest(want, true)
	call.hold.resumed = true
	if !c.await(want.Key, call, core.Resume{Waiter: &call.Waiter, Ticket: ticket, Owner: owner}) {
		return nil
	}
	return call.hold
}

func (h *hold) unlock() {
	call := h.client.newCall()
	h.client.await(h.want.Key, call, core.Unlock{Waiter: &call.Waiter, Hold: &h.core})
	if !h.ended {
		h.client.checker.fail(holderHears, "%v is live after its Unlock", h)
	}
}

func (h *hold) extend(lease time.Duration) {
	call, ended := h.client.newCall(), h.ended
	if h.client.await(h.want.Key, call, core.Extend{Waiter: &call.Waiter, Hold: &h.core, Lease: lease}) && ended {
		h.client.checker.fail(exclusion, "%v has extended a lease after its end", h)
	}
}

// transfer returns nil if the hold is still to be unlocked.
func (h *hold) transfer(call *call, local bool) *core.Ticket {
	h.client.await(h.want.Key, call, core.Transfer{Waiter: &call.Waiter, Hold: &h.core, Local: local})
	if call.Ticket != nil && call.Ticket.Was != "" && call.Ticket.Was != h.core.Owner().Name {
		h.client.checker.see("transfer from a cohort", 1)
	}
	if call.Ticket == nil || local {
		return call.Ticket
	}
	// This is what is left of a ticket in another process.
	t := call.Ticket
	return &core.Ticket{Owner: &store.Owner{Lock: t.Owner.Lock, Name: t.Owner.Name}, Was: t.Was, Token: t.Token}
}

// A spy shows the checker, and the search, what a client asks of its store.
type spy struct {
	store.Store
	client *client
}

type storeRequest struct {
	request any
	sentAt  time.Duration
}

// track keeps request among the client's until it is answered.
func track[R any](c *client, request any, done func(R)) func(R) {
	tracked := &storeRequest{request, c.loop.now}
	c.requests = append(c.requests, tracked)
	return func(result R) {
		c.requests = slices.DeleteFunc(c.requests, func(other *storeRequest) bool { return other == tracked })
		done(result)
	}
}

func (s spy) Acquire(r store.Acquire, done func(store.AcquireResult)) {
	s.client.checker.asked(r)
	sentAt := s.client.loop.now
	s.Store.Acquire(r, track(s.client, r, func(result store.AcquireResult) {
		s.client.checker.answered(s.client, r, sentAt, result)
		done(result)
	}))
}

func (s spy) Heartbeat(r store.Heartbeat, done func(store.HeartbeatResult)) {
	s.client.checker.see("heartbeat", 1)
	s.Store.Heartbeat(r, track(s.client, r, done))
}

func (s spy) Renew(r store.Renew, done func(store.RenewResult)) {
	s.client.checker.renewed(r)
	s.Store.Renew(r, track(s.client, r, func(result store.RenewResult) {
		s.client.checker.confirmed(r.Owner.Name, result.Result)
		done(result)
	}))
}

func (s spy) Release(r store.Release, done func(store.ReleaseResult)) {
	s.client.checker.owner(r.Owner.Name).released = true
	s.Store.Release(r, track(s.client, r, done))
}

func (s spy) Subscribe(t store.Topic, notify func(store.Notice)) (stop func()) {
	return s.Store.Subscribe(t, func(n store.Notice) {
		if n.Token != 0 {
			s.client.checker.see("token by message", 1)
		}
		notify(n)
	})
}
