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

// traced is the key of a context value which shows that the observer has begun a span. It is the lock's name.
type traced struct {
	observer *observer
	span     string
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
	return context.WithValue(ctx, traced{o, spanName}, name), func(err error) {
		span.SetAttributes(describe(err)...)
		if isFault(err) {
			span.SetStatus(codes.Error, driver.ValidText(err.Error()))
		}
		span.End()
	}
}

// recordUntraced makes a span of what has ended, unless one was begun for it.
func (o *observer) recordUntraced(ctx context.Context, spanName string, e redlatch.Event) {
	if ctx.Value(traced{o, spanName}) != e.Name {
		_, end := o.begin(ctx, spanName, e.Name, e.Kind, time.Now().Add(-e.Duration))
		end(e.Err)
	}
}
