package redlatch

import (
	"context"
	"time"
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
// the queue, or a hold that is renewed for ever.
func (c *Client) observe(ctx context.Context, e Event) {
	defer func() {
		if p := recover(); p != nil {
			c.log().Error("redlatch: the observer panicked", "lock", e.Name, "panic", p)
		}
	}()
	c.observer.Observe(ctx, e)
}
