package redlatchotel

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/driver"
)

const (
	acquireSpan = "redlatch.acquire"
	holdSpan    = "redlatch.hold"
)

// traced is the key of a context value which shows that the observer has begun a span. It is a *begun.
type traced struct {
	observer *observer
	span     string
}

// A begun is a span that has yet to end.
type begun struct {
	name string // the lock's
	// found is set by an EventFound, which comes before the span's end and on the same goroutine.
	found bool
}

func (o *observer) BeginAcquire(ctx context.Context, name string, kind redlatch.Kind) (context.Context, func(error)) {
	return o.begin(ctx, acquireSpan, name, kind, time.Now())
}

func (o *observer) BeginHold(ctx context.Context, name string, kind redlatch.Kind) (context.Context, func(error)) {
	return o.begin(ctx, holdSpan, name, kind, time.Now())
}

func (o *observer) begin(ctx context.Context, spanName, name string, kind redlatch.Kind, at time.Time) (context.Context, func(error)) {
	attributes := trace.WithAttributes(nameKey.String(driver.ValidText(name)), kindKey.String(string(kind)))
	ctx, span := o.tracer.Start(ctx, spanName, trace.WithTimestamp(at), attributes)
	b := &begun{name: name}
	return context.WithValue(ctx, traced{o, spanName}, b), func(err error) {
		span.SetAttributes(describe(err, b.found)...)
		if isFault(err) {
			span.SetStatus(codes.Error, driver.ValidText(err.Error()))
		}
		span.End()
	}
}

// noteEnd tells a span what only the event knows. It makes the span too, unless one was begun.
func (o *observer) noteEnd(ctx context.Context, spanName string, e redlatch.Event) {
	key := traced{o, spanName}
	if b, ok := ctx.Value(key).(*begun); !ok || b.name != e.Name {
		var end func(error)
		ctx, end = o.begin(ctx, spanName, e.Name, e.Kind, time.Now().Add(-e.Duration))
		defer end(e.Err)
	}
	if e.Type == redlatch.EventFound {
		ctx.Value(key).(*begun).found = true
	}
}
