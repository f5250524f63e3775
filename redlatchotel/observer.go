// Package redlatchotel reports locks to OpenTelemetry, as spans and metrics.
//
//	observer, err := redlatchotel.New()
//	locks, err := redlatch.New(rdb, redlatch.WithObserver(observer))
//
// A call to lock is a span named redlatch.acquire, and the time under the lock
// one named redlatch.hold. Both are children of the span in Lock's context, and
// are recorded when they end.
//
// Spans carry the lock's name. Metrics do not, since names are often unbounded,
// unless [WithNameLabel] maps them to a few.
package redlatchotel

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/redlatch/redlatch"
)

const scope = "github.com/redlatch/redlatch/redlatchotel"

const (
	nameKey    = attribute.Key("redlatch.name")
	kindKey    = attribute.Key("redlatch.kind")
	outcomeKey = attribute.Key("redlatch.outcome")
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

// New returns an Observer for [redlatch.WithObserver].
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
	o.waits, errs[3] = meter.Int64Counter("redlatch.waits", metric.WithDescription("Calls to lock that had to wait."))
	o.held, errs[4] = meter.Int64UpDownCounter("redlatch.held", metric.WithDescription("Holds that are live."))
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	return o, nil
}

func (o *observer) Observe(ctx context.Context, e redlatch.Event) {
	labels := []attribute.KeyValue{kindKey.String(string(e.Kind))}
	if o.label != nil {
		labels = append(labels, nameKey.String(o.label(e.Name)))
	}
	plain := metric.WithAttributes(labels...)
	withOutcome := metric.WithAttributes(append(labels, outcomeKey.String(outcome(e.Err)))...)

	switch e.Type {
	case redlatch.EventWait:
		o.waits.Add(ctx, 1, plain)
	case redlatch.EventGrant, redlatch.EventFail:
		if e.Type == redlatch.EventGrant {
			o.held.Add(ctx, 1, plain)
		}
		o.acquire.Record(ctx, e.Duration.Seconds(), withOutcome)
		o.span(ctx, "redlatch.acquire", e)
	case redlatch.EventRenew:
		o.renew.Record(ctx, e.Duration.Seconds(), withOutcome)
	case redlatch.EventRelease, redlatch.EventLoss:
		o.held.Add(ctx, -1, plain)
		o.hold.Record(ctx, e.Duration.Seconds(), withOutcome)
		o.span(ctx, "redlatch.hold", e)
	}
}

func (o *observer) span(ctx context.Context, name string, e redlatch.Event) {
	_, span := o.tracer.Start(ctx, name, trace.WithTimestamp(time.Now().Add(-e.Duration)),
		trace.WithAttributes(nameKey.String(e.Name), kindKey.String(string(e.Kind)), outcomeKey.String(outcome(e.Err))))
	// A busy lock is an answer, and no fault.
	if e.Err != nil && !errors.Is(e.Err, redlatch.ErrBusy) {
		span.SetStatus(codes.Error, e.Err.Error())
	}
	span.End()
}

var outcomes = []struct {
	err  error
	name string
}{
	{nil, "ok"},
	{redlatch.ErrLost, "lost"},
	{redlatch.ErrBusy, "busy"},
	{redlatch.ErrUnavailable, "unavailable"},
	{redlatch.ErrNotReplicated, "not_replicated"},
	{context.Canceled, "canceled"},
	{context.DeadlineExceeded, "canceled"},
}

func outcome(err error) string {
	for _, o := range outcomes {
		if errors.Is(err, o.err) {
			return o.name
		}
	}
	return "error"
}
