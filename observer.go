package redlatch

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/redlatch/redlatch/internal/driver"
	"github.com/redlatch/redlatch/internal/store"
)

// An Observer hears what happens to a Client's locks. It is called from many
// goroutines, among them those that lock and unlock, and should return quickly.
// The context is the one given to Lock. A panic in it is logged and goes no further.
type Observer interface {
	Observe(ctx context.Context, e Event)
}

// A Tracer is an [Observer] that is also told when something begins, and gives it context values
// such as a span. Each method returns a context that is derived from ctx, and a function that is called once
// at the end, with the error if there is one. Events then come with the values of both contexts.
//
// The Redis client's hooks see what a Tracer adds, and none of the caller's own values. To keep those
// from them, ctx has its values only until the method returns.
type Tracer interface {
	Observer
	// BeginAcquire is for a call to lock, or under [All] and [Any] for one attempt on a member. The
	// Redis client's hooks see the values.
	BeginAcquire(ctx context.Context, name string, kind Kind) (context.Context, func(error))
	// BeginHold is for a hold. Its context has the values, and so do the hooks when it is renewed or released.
	BeginHold(ctx context.Context, name string, kind Kind) (context.Context, func(error))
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
	EventWait    EventType = "wait"    // a call has to wait; Err says why, if it is for a server that has lost data
	EventGrant   EventType = "grant"   // Duration is how long it took
	EventFail    EventType = "fail"    // Duration is how long it tried
	EventRenew   EventType = "renew"   // Duration is the round trip; Err is set if it failed
	EventReclaim EventType = "reclaim" // Redis has restarted without the hold, which has been put back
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
	defer c.containPanic(e.Name)
	c.observer.Observe(ctx, e)
}

func (c *Client) containPanic(name string) {
	if p := recover(); p != nil {
		c.log().Error("redlatch: the observer panicked", "lock", name, "panic", p)
	}
}

// A span is what a Tracer has begun.
type span struct {
	// ctx is the context that the Tracer was given, with its values added. added has only those.
	ctx, added context.Context
	end        func(error)
}

// A sealable is a context whose values can be taken away from the contexts derived from it.
type sealable struct {
	context.Context
	sealed atomic.Bool
}

func (s *sealable) Value(key any) any {
	if s.sealed.Load() {
		return nil
	}
	return s.Context.Value(key)
}

// begin calls one of a Tracer's methods. It returns nil if that has panicked.
func (c *Client) begin(ctx context.Context, method func(context.Context, string, Kind) (context.Context, func(error)), name string, mode store.Mode) *span {
	defer c.containPanic(name)
	parent := &sealable{Context: ctx}
	added, end := method(parent, name, Kind(mode.String()))
	parent.sealed.Store(true)
	return &span{ctx: driver.Overlay(ctx, added), added: added, end: func(err error) {
		defer c.containPanic(name)
		end(err)
	}}
}
