package redlatch

import (
	"context"
	"errors"
	"time"

	"github.com/redlatch/redlatch/internal/protocol"
)

// An Observer hears what happens to a Client's locks. It is called from many
// goroutines, among them those that lock and unlock, and should return quickly.
// The context is the one given to Lock. A panic in it is logged and goes no further.
type Observer interface {
	Observe(ctx context.Context, e Event)
}

// ObserverFunc makes a function an [Observer].
type ObserverFunc func(ctx context.Context, e Event)

// Observe calls f.
func (f ObserverFunc) Observe(ctx context.Context, e Event) { f(ctx, e) }

// An EventType says what an [Event] is about.
type EventType string

// Each valid call to lock ends in EventGrant or EventFail, and each grant in
// EventRelease or EventLoss. [All] reports its members.
const (
	EventWait    EventType = "wait"    // a call has to wait
	EventGrant   EventType = "grant"   // Duration is how long it took
	EventFail    EventType = "fail"    // Duration is how long it tried
	EventRenew   EventType = "renew"   // Duration is the round trip; Err is set if it failed
	EventLoss    EventType = "loss"    // Duration is how long it was held
	EventRelease EventType = "release" // Duration is how long it was held; Err is Unlock's
)

// An Event is one thing that happened to a lock.
type Event struct {
	Type     EventType
	Name     string
	Kind     Kind
	Duration time.Duration
	Holder   Holder // for EventWait, whom it waits for, if that is known
	Err      error
}

// observe contains an observer's panic, which would otherwise strand a place in
// line, or a hold that is renewed for ever.
func (c *Client) observe(ctx context.Context, e Event) {
	defer func() {
		if p := recover(); p != nil {
			c.transport.Logger.Error("redlatch: the observer panicked", "lock", e.Name, "panic", p)
		}
	}()
	c.observer.Observe(ctx, e)
}

func (r *request) report(ctx context.Context, e Event, since time.Time) {
	if r.client.observer != nil {
		e.Name, e.Kind, e.Duration = r.name, Kind(r.target.Mode), time.Since(since)
		r.client.observe(ctx, e)
	}
}

func (r *request) reportWait(ctx context.Context, owner string) {
	if r.client.observer != nil && !r.waited {
		r.waited = true
		r.report(ctx, Event{Type: EventWait, Holder: newHolder(owner)}, r.began)
	}
}

// announce makes h a hold that its caller gets: MinHold counts, and the observer hears.
func (h *Hold) announce(r *request) {
	if t := h.tenure; r.minHold > 0 {
		t.mu.Lock()
		t.keepUntil = latest(t.keepUntil, h.since.Add(r.minHold))
		t.mu.Unlock()
	}
	r.report(h.base, Event{Type: EventGrant}, r.began)
	h.mu.Lock()
	missed := h.announced
	h.announced = true
	h.mu.Unlock()
	if missed {
		h.reportEnd(h.Err())
	}
}

// reportEnd is called once for each hold. If the hold has not been announced, it
// leaves that to announce, which may never come.
func (h *Hold) reportEnd(err error) {
	h.mu.Lock()
	announced := h.announced
	h.announced = true
	h.mu.Unlock()
	if !announced {
		return
	}
	c, kind := h.tenure.client, EventRelease
	if errors.Is(err, ErrLost) {
		kind = EventLoss
		c.transport.Logger.Warn("redlatch: lock lost", "lock", h.tenure.name, "cause", err)
	}
	if c.observer != nil {
		c.observe(h.base, Event{Type: kind, Name: h.tenure.name, Kind: Kind(h.mode), Duration: time.Since(h.since), Err: err})
	}
}

func (t *tenure) reportRenewal(r protocol.Reply, began time.Time) {
	if t.client.observer == nil {
		return
	}
	e := Event{Type: EventRenew, Name: t.name, Kind: Kind(t.claim.Mode), Duration: time.Since(began)}
	if r.Outcome != protocol.OK {
		e.Err = refusal(t.name, r)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.holds) > 0 {
		// On its own goroutine, so that a slow observer cannot delay a renewal.
		go t.client.observe(t.holds[0].base, e)
	}
}
