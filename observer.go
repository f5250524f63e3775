package redlatch

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/redlatch/redlatch/internal/hold"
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

// Each valid call to lock ends in EventGrant, EventFail or EventFound, and each grant in
// EventRelease or EventLoss. [All] reports its members.
const (
	EventWait    EventType = "wait"    // a call has to wait; Err says why, if it is for a server that has lost data
	EventGrant   EventType = "grant"   // Duration is how long it took
	EventFail    EventType = "fail"    // Duration is how long it tried
	EventFound   EventType = "found"   // a [Once] has found a result, or a kept failure, which Err then matches as [ErrFailed]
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

// observers are the application's. A panic in one would strand a place in the queue, or a hold that
// is renewed for ever, so it is contained.
type observers struct {
	all []Observer
	log *slog.Logger
}

func (o observers) asOne() (one hold.Observer) {
	var acquires, holds []beginFunc
	for _, observer := range o.all {
		one.Observe = o.observe
		if t, ok := observer.(Tracer); ok {
			acquires, holds = append(acquires, t.BeginAcquire), append(holds, t.BeginHold)
		}
	}
	one.BeginAcquire, one.BeginHold = o.tracer(acquires), o.tracer(holds)
	return one
}

func (o observers) safely(name string, f func()) {
	defer func() {
		if p := recover(); p != nil {
			o.log.Error("redlatch: the observer panicked", "lock", name, "panic", p)
		}
	}()
	f()
}

func (o observers) observe(ctx context.Context, e hold.Event) {
	event := Event{Type: EventType(e.Type), Name: e.Name, Kind: Kind(e.Mode.String()), Duration: e.Duration, Err: export(e.Err)}
	if e.Holder != "" {
		event.Holder = newHolder(e.Holder)
	}
	for _, observer := range o.all {
		o.safely(e.Name, func() { observer.Observe(ctx, event) })
	}
}

type beginFunc func(context.Context, string, Kind) (context.Context, func(error))

// tracer begins each span inside the one before, and ends them in the reverse order.
func (o observers) tracer(begins []beginFunc) hold.Tracer {
	if len(begins) == 0 {
		return nil
	}
	return func(ctx context.Context, name string, mode store.Mode) (context.Context, func(error)) {
		var ends []func(error)
		for _, begin := range begins {
			o.safely(name, func() {
				added, end := begin(ctx, name, Kind(mode.String()))
				if added != nil {
					ctx, ends = added, append(ends, end)
				}
			})
		}
		return ctx, func(err error) {
			for _, end := range slices.Backward(ends) {
				o.safely(name, func() { end(export(err)) })
			}
		}
	}
}
