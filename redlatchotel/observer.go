// Package redlatchotel reports locks to OpenTelemetry, as spans and metrics.
//
//	observer, err := redlatchotel.New()
//	locks, err := redlatch.New(rdb, redlatch.WithObserver(observer))
//
// A call to lock is a span named redlatch.acquire, and the time under the lock one named
// redlatch.hold. Both are children of the span in Lock's context. The work under the lock
// is a child of the second, and redisotel's spans fall under whichever they are for.
//
// Spans carry the lock's name. Metrics do not, since names are often unbounded,
// unless [WithNameLabel] maps them to a few. In names, labels and errors, a byte that
// is not part of UTF-8 is written as \xff is.
package redlatchotel

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/driver"
)

const scope = "github.com/redlatch/redlatch/redlatchotel"

const (
	nameKey      = attribute.Key("redlatch.name")
	kindKey      = attribute.Key("redlatch.kind")
	outcomeKey   = attribute.Key("redlatch.outcome")
	errorTypeKey = attribute.Key("error.type")
)

// An Option configures [New].
type Option func(*config)

type config struct {
	tracers trace.TracerProvider
	meters  metric.MeterProvider
	label   func(string) string
}

// WithTracerProvider sends spans to p instead of the global provider.
func WithTracerProvider(p trace.TracerProvider) Option {
	return func(c *config) { c.tracers = p }
}

// WithMeterProvider sends metrics to p instead of the global provider.
func WithMeterProvider(p metric.MeterProvider) Option {
	return func(c *config) { c.meters = p }
}

// WithNameLabel labels metrics with label(name), such as "order" for "order:42".
func WithNameLabel(label func(name string) string) Option {
	return func(c *config) { c.label = label }
}

type observer struct {
	tracer               trace.Tracer
	label                func(string) string
	acquire, hold, renew metric.Float64Histogram
	waits                metric.Int64Counter
	held                 metric.Int64UpDownCounter
}

// New returns an Observer for [redlatch.WithObserver]. It is a [redlatch.Tracer]. Behind a wrapper
// that is not, its spans are recorded when they end, and have no children.
func New(opts ...Option) (redlatch.Observer, error) {
	cfg := config{tracers: otel.GetTracerProvider(), meters: otel.GetMeterProvider()}
	for _, opt := range opts {
		opt(&cfg)
	}
	meter := cfg.meters.Meter(scope)
	var errs [5]error
	seconds := func(name, description string) (metric.Float64Histogram, error) {
		return meter.Float64Histogram(name, metric.WithDescription(description), metric.WithUnit("s"),
			metric.WithExplicitBucketBoundaries(.0005, .001, .005, .01, .05, .1, .5, 1, 5, 10, 30, 60, 300))
	}
	o := &observer{tracer: cfg.tracers.Tracer(scope), label: cfg.label}
	o.acquire, errs[0] = seconds("redlatch.acquire.duration", "How long calls to lock took.")
	o.hold, errs[1] = seconds("redlatch.hold.duration", "How long locks were held.")
	o.renew, errs[2] = seconds("redlatch.renew.duration", "How long renewals took.")
	o.waits, errs[3] = meter.Int64Counter("redlatch.waits", metric.WithDescription("Calls to lock that had to wait."), metric.WithUnit("{call}"))
	o.held, errs[4] = meter.Int64UpDownCounter("redlatch.held", metric.WithDescription("Holds that are live."), metric.WithUnit("{hold}"))
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	return o, nil
}

func (o *observer) Observe(ctx context.Context, e redlatch.Event) {
	labels := []attribute.KeyValue{kindKey.String(string(e.Kind))}
	if o.label != nil {
		labels = append(labels, nameKey.String(driver.ValidText(o.label(e.Name))))
	}
	plain := metric.WithAttributes(labels...)
	withOutcome := metric.WithAttributes(append(labels, describe(e.Err, e.Type == redlatch.EventFound)...)...)

	switch e.Type {
	case redlatch.EventWait:
		o.waits.Add(ctx, 1, plain)
	case redlatch.EventGrant, redlatch.EventFound, redlatch.EventFail:
		if e.Type == redlatch.EventGrant {
			o.held.Add(ctx, 1, plain)
		}
		o.acquire.Record(ctx, e.Duration.Seconds(), withOutcome)
		o.noteEnd(ctx, acquireSpan, e)
	case redlatch.EventRenew:
		o.renew.Record(ctx, e.Duration.Seconds(), withOutcome)
	case redlatch.EventRelease, redlatch.EventLoss:
		o.held.Add(ctx, -1, plain)
		o.hold.Record(ctx, e.Duration.Seconds(), withOutcome)
		o.noteEnd(ctx, holdSpan, e)
	}
}
