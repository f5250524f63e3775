package otel_test

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
	"github.com/redlatch/redlatch/redlatchotel"
	"github.com/redlatch/redlatch/redlatchtest"
)

func TestLocksBecomeSpansAndMetricsWithoutTheirNames(t *testing.T) {
	spans, reader := tracetest.NewSpanRecorder(), metric.NewManualReader()
	tracers := trace.NewTracerProvider(trace.WithSpanProcessor(spans))
	observer, err := redlatchotel.New(
		redlatchotel.WithTracerProvider(tracers),
		redlatchotel.WithMeterProvider(metric.NewMeterProvider(metric.WithReader(reader))))
	locktest.Must(t, err)
	locks := redlatchtest.New(t, redlatch.WithObserver(observer))
	ctx, request := tracers.Tracer("test").Start(t.Context(), "request")
	m := locks.Mutex("order:42")

	first := locktest.Lock(t, ctx, m)
	_, err = m.TryLock(ctx)
	locktest.Is(t, err, redlatch.ErrBusy)
	waiter := locktest.Go(ctx, m)
	testbed.Eventually(t, locktest.Promptly, "the wait to be counted", func() bool {
		return collect(t, reader)["redlatch.waits redlatch.kind=mutex"] == 1
	})
	locktest.Must(t, first.Unlock())
	locktest.Must(t, redlatchtest.Lose(locks, locktest.Granted(t, waiter)))
	testbed.Eventually(t, locktest.Promptly, "five spans", func() bool {
		return len(spans.Ended()) == 5 && collect(t, reader)["redlatch.hold.duration error.type=lost,redlatch.kind=mutex,redlatch.outcome=lost"] > 0
	})

	var got []string
	for _, s := range spans.Ended() {
		attrs := attribute.NewSet(s.Attributes()...)
		name, _ := attrs.Value("redlatch.name")
		outcome, _ := attrs.Value("redlatch.outcome")
		got = append(got, fmt.Sprint(s.Name(), " ", name.AsString(), " ", outcome.AsString(), " ", s.Status().Code))
		if s.Parent().SpanID() != request.SpanContext().SpanID() {
			t.Errorf("%s is not a child of the caller's span", s.Name())
		}
	}
	slices.Sort(got)
	if want := []string{
		"redlatch.acquire order:42 busy Unset",
		"redlatch.acquire order:42 ok Unset",
		"redlatch.acquire order:42 ok Unset",
		"redlatch.hold order:42 lost Error",
		"redlatch.hold order:42 ok Unset",
	}; !slices.Equal(got, want) {
		t.Errorf("spans: got %q, want %q", got, want)
	}

	counts := collect(t, reader)
	// A grant from the queue is renewed early, if the hold lasts that long.
	delete(counts, "redlatch.renew.duration redlatch.kind=mutex,redlatch.outcome=ok")
	delete(counts, "redlatch.renew.duration error.type=not_held,redlatch.kind=mutex,redlatch.outcome=error")
	if want := map[string]int64{
		"redlatch.acquire.duration redlatch.kind=mutex,redlatch.outcome=busy":              1,
		"redlatch.acquire.duration redlatch.kind=mutex,redlatch.outcome=ok":                2,
		"redlatch.hold.duration error.type=lost,redlatch.kind=mutex,redlatch.outcome=lost": 1,
		"redlatch.hold.duration redlatch.kind=mutex,redlatch.outcome=ok":                   1,
		"redlatch.held redlatch.kind=mutex":                                                0,
		"redlatch.waits redlatch.kind=mutex":                                               1,
	}; !maps.Equal(counts, want) {
		t.Errorf("metrics: got %v, want %v", counts, want)
	}
}

func TestAResultThatIsFoundIsNeitherAGrantNorAFault(t *testing.T) {
	for name, wrap := range map[string]func(redlatch.Observer) redlatch.Observer{
		"as a Tracer":      func(o redlatch.Observer) redlatch.Observer { return o },
		"behind a wrapper": func(o redlatch.Observer) redlatch.Observer { return redlatch.ObserverFunc(o.Observe) },
	} {
		t.Run(name, func(t *testing.T) {
			spans, reader := tracetest.NewSpanRecorder(), metric.NewManualReader()
			observer, err := redlatchotel.New(
				redlatchotel.WithTracerProvider(trace.NewTracerProvider(trace.WithSpanProcessor(spans))),
				redlatchotel.WithMeterProvider(metric.NewMeterProvider(metric.WithReader(reader))))
			locktest.Must(t, err)
			locks := redlatchtest.New(t, redlatch.WithObserver(wrap(observer)))
			for range 2 {
				_, err = locks.Once("good", time.Hour).Do(t.Context(), nothing)
				locktest.Must(t, err)
				_, err = locks.Once("bad", time.Hour, redlatch.KeepFailure(time.Hour)).Do(t.Context(), func(context.Context) error { return io.EOF })
			}
			locktest.Is(t, err, redlatch.ErrFailed)

			var got []string
			for _, s := range spans.Ended() {
				attrs := attribute.NewSet(s.Attributes()...)
				outcome, _ := attrs.Value("redlatch.outcome")
				if s.Name() == "redlatch.acquire" {
					got = append(got, fmt.Sprint(outcome.AsString(), " ", s.Status().Code))
				}
			}
			if want := []string{"ok Unset", "ok Unset", "found Unset", "found_failure Unset"}; !slices.Equal(got, want) {
				t.Errorf("spans: got %q, want %q", got, want)
			}
			counts := collect(t, reader)
			if want := map[string]int64{
				"redlatch.acquire.duration redlatch.kind=mutex,redlatch.outcome=found":         1,
				"redlatch.acquire.duration redlatch.kind=mutex,redlatch.outcome=found_failure": 1,
				"redlatch.acquire.duration redlatch.kind=mutex,redlatch.outcome=ok":            2,
				"redlatch.hold.duration redlatch.kind=mutex,redlatch.outcome=ok":               2,
				"redlatch.held redlatch.kind=mutex":                                            0,
			}; !maps.Equal(counts, want) {
				t.Errorf("metrics: got %v, want %v", counts, want)
			}
		})
	}
}

// collect returns each series' value, or its count if it is a histogram.
func collect(t *testing.T, reader metric.Reader) map[string]int64 {
	var all metricdata.ResourceMetrics
	locktest.Must(t, reader.Collect(t.Context(), &all))
	counts := make(map[string]int64)
	for _, scope := range all.ScopeMetrics {
		for _, m := range scope.Metrics {
			switch data := m.Data.(type) {
			case metricdata.Sum[int64]:
				for _, p := range data.DataPoints {
					counts[m.Name+" "+p.Attributes.Encoded(attribute.DefaultEncoder())] = p.Value
				}
			case metricdata.Histogram[float64]:
				for _, p := range data.DataPoints {
					counts[m.Name+" "+p.Attributes.Encoded(attribute.DefaultEncoder())] = int64(p.Count)
				}
			}
		}
	}
	return counts
}
