package sim

import (
	"context"
	"time"

	library "github.com/redlatch/redlatch/internal/client"
	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/fault"
	shipped "github.com/redlatch/redlatch/internal/hold"
	"github.com/redlatch/redlatch/internal/once"
	"github.com/redlatch/redlatch/internal/ticket"
)

// This file has the calls that a simulated application makes, each under the checker's eyes.

// A scope is what a call has returned: one hold, or those of All.
type scope struct {
	*shipped.Hold
	holds []*hold
	outer *scope // the one whose context the call was made with
	// detached is true if that context was not to end with outer's.
	detached bool
}

func (s *scope) depth() int {
	if s == nil {
		return 0
	}
	return 1 + s.outer.depth()
}

// A hold is what the checker knows of one on a single lock. It stands between the engine and the library's own engine.Holder.
type hold struct {
	*shipped.State
	single *shipped.Hold
	scope  *scope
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
	h.State.Extended(deadline)
}

func (h *hold) Reclaimed() {
	h.client.checker.reclaimed(h)
	h.State.Reclaimed()
}

func (h *hold) Revoked(reason string) {
	h.revoked = true
	h.State.Revoked(reason)
}

func (h *hold) Ended(loss *core.Loss) {
	h.ended, h.lost = true, loss != nil
	h.State.Ended(loss)
	h.client.checker.ended(h, loss)
}

func (h *hold) owner() string { return h.Core().Owner().Name }

// A verb is a way to ask for locks.
type verb uint8

const (
	one verb = iota
	all
	anyOne
	resume
	campaign
	runOnce
	partitionOf
)

// A call is one call for holds. It is that call's context too.
type call struct {
	context.Context
	client   *client
	verb     verb
	wants    []core.Want
	ticket   ticket.Ticket
	policy   once.Policy
	outer    *scope
	detached bool
	patience library.Patience
	// interrupt ends the wait, and not the work.
	interrupt context.CancelFunc
	waitCtx   context.Context
	// preempt, if set, says for how long the caller's goroutine is not to run.
	preempt func() time.Duration

	result library.Result
	turn   library.Turn
	callRecord
}

type callKey struct{}

func (k *call) Value(key any) any {
	if key == (callKey{}) {
		return k
	}
	return k.Context.Value(key)
}

// Err is where the Go scheduler is made to strike. The library calls it between deciding what to do and telling the core.
func (k *call) Err() error {
	if k.preempt != nil && k.client.loop.current != nil {
		if d := k.preempt(); d > 0 {
			k.preempted += d
			k.client.Sleep(d)
		}
	}
	return k.Context.Err()
}

func callOf(ctx context.Context) *call {
	k, _ := ctx.Value(callKey{}).(*call)
	return k
}

// newCall returns one for a lock, with the context of outer if there is one.
func (c *client) newCall(outer *scope, wants ...core.Want) *call {
	k := &call{Context: context.Background(), client: c, wants: wants, outer: outer}
	if outer != nil {
		k.Context = outer.Context()
	}
	return k
}

// tryCall is newCall for one attempt.
func (c *client) tryCall(outer *scope, want core.Want) *call {
	k := c.newCall(outer, want)
	k.patience.OneAttempt = true
	return k
}

func (k *call) detach() { k.Context, k.detached = context.WithoutCancel(k.Context), true }

// cancellable returns the function that ends k's wait.
func (k *call) cancellable() func() {
	k.waitCtx, k.interrupt = context.WithCancel(context.Background())
	return func() {
		k.interruptedAt = k.client.loop.now
		k.interrupt()
	}
}

// take makes the call, and returns its first hold or nil.
func (k *call) take() *hold {
	c := k.client
	requests := make([]*library.Request, len(k.wants))
	for i, want := range k.wants {
		requests[i] = &library.Request{Client: c.library, Want: want, WaitCtx: k.waitCtx, NoReentry: k.verb == campaign}
	}
	c.checker.callBegins(k)
	switch k.verb {
	case one:
		k.result = library.Acquire(k, requests[0], k.patience)
	case all:
		k.result.Hold, k.result.Err = library.AcquireAll(k, requests, k.patience)
	case anyOne:
		k.result.Hold, k.result.Err = library.AcquireAny(k, requests, k.patience)
	case resume:
		k.result = library.Resume(k, requests[0], k.patience, k.ticket)
	case campaign:
		k.result = library.Campaign(k, requests[0], k.patience, "first")
	case runOnce:
		k.turn = library.AcquireOnce(k, requests[0], k.patience, k.policy)
		k.result = k.turn.Result
	}
	k.preempt = nil // The call is now the parent of a hold's context.
	c.checker.callEnds(k)
	if k.result.Hold == nil {
		return nil
	}
	return k.track(k.result.Hold)
}

// track shows the checker what the call has been granted, and returns the first hold of that.
func (k *call) track(granted *shipped.Hold) *hold {
	c := k.client
	s := &scope{Hold: granted, outer: k.outer, detached: k.detached}
	for single := range s.Singles() {
		h := &hold{State: single.State(), single: single, scope: s, client: c, resumed: k.verb == resume, deadline: single.Core().Deadline()}
		for _, want := range k.wants {
			if want.Key == single.ID().Key {
				h.want = want
			}
		}
		if parent := h.Parent(); parent != nil {
			h.parent = parent.Core().Caller.(*hold)
		}
		h.revoked, h.Core().Caller, s.holds = single.Revoked(), h, append(s.holds, h)
		c.checker.started(h, k)
	}
	return s.holds[0]
}

// unlock ends h and the other holds of its scope.
func (h *hold) unlock() {
	_ = h.unlockBy(func() error { return h.scope.Unlock(core.Unlock{}) }) // The checker knows what has become of it.
}

func (h *hold) unlockBy(unlock func() error) error {
	began := h.client.loop.now
	err := unlock()
	h.client.checker.served(h.client, began)
	for _, member := range h.scope.holds {
		if !member.ended && !fault.Is(err, fault.ErrNotHeld) {
			h.client.checker.fail(holderHears, "%v is live after its Unlock", member)
		}
	}
	return err
}

// transfer returns the ticket, and false if the hold is still to be unlocked.
func (h *hold) transfer(ctx context.Context) (tk ticket.Ticket, transferred bool) {
	text, err := library.Transfer(ctx, h.single)
	if err != nil {
		return tk, false
	}
	tk, err = h.client.library.ReadTicket(text)
	if err != nil {
		h.client.checker.fail("a ticket can be read", "%v", err)
	}
	if string(tk.Was) != h.owner() {
		h.client.checker.see("transfer from a cohort", 1)
	}
	return tk, true
}
