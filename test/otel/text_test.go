package otel_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/redis/go-redis/extra/redisotel/v9"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
	"github.com/redlatch/redlatch/redlatchotel"
)

// notText is not UTF-8, and nor are its first two bytes, which end inside a letter.
const notText = "jé\xff"

// useBytesEverywhere gives the library bytes that are not text, in each place where it takes a string.
func useBytesEverywhere(t *testing.T, c *redlatch.Client) {
	ctx := t.Context()
	h := locktest.Lock(t, ctx, c.Mutex(notText), redlatch.Label(notText))
	locktest.Busy(t, c.Mutex(notText))
	_, err := c.Revoke(ctx, notText, notText)
	locktest.Must(t, err)
	locktest.Receive(t, h.Context().Done())
	_, err = c.ForceUnlock(ctx, notText)
	locktest.Must(t, err)
	locktest.Is(t, h.Unlock(), redlatch.ErrLost)

	term, err := c.Election("election").Campaign(ctx, notText)
	locktest.Must(t, err)
	locktest.Must(t, term.Resign())
	_, err = c.Once("once", time.Minute).Value(ctx, func(context.Context) ([]byte, error) { return []byte(notText), nil })
	locktest.Must(t, err)
	_, err = c.History(ctx, notText)
	locktest.Must(t, err)

	ended, cancel := context.WithCancelCause(ctx)
	cancel(errors.New(notText))
	_, err = c.Mutex("cause").Lock(ended)
	locktest.Is(t, err, context.Canceled)
}

func textsOf(attributes []attribute.KeyValue) (texts []string) {
	for _, a := range attributes {
		texts = append(texts, a.Value.AsString())
	}
	return texts
}

// allAreText checks what protobuf checks. One string that is not UTF-8 makes OTLP drop a whole batch.
func allAreText(t *testing.T, texts []string, wanted ...string) {
	t.Helper()
	for _, text := range texts {
		if !utf8.ValidString(text) {
			t.Errorf("%q is not UTF-8", text)
		}
	}
	for _, want := range wanted {
		if !strings.Contains(strings.Join(texts, "\n"), want) {
			t.Errorf("nothing has %s", want)
		}
	}
}

func textsOfSpans(spans *tracetest.SpanRecorder) (texts []string) {
	for _, s := range spans.Ended() {
		texts = append(append(texts, s.Name(), s.Status().Description), textsOf(s.Attributes())...)
		for _, e := range s.Events() {
			texts = append(texts, textsOf(e.Attributes)...)
		}
	}
	return texts
}

func TestSpansHaveOnlyText(t *testing.T) {
	t.Parallel()
	// The last limit has the SDK cut the name inside its second letter.
	for limit, wanted := range map[int][]string{-1: {`jé\xff`, `refused jé\xff`}, 2: nil} {
		t.Run(fmt.Sprint("Limit", limit), func(t *testing.T) {
			t.Parallel()
			spans, limits := tracetest.NewSpanRecorder(), trace.NewSpanLimits()
			limits.AttributeValueLengthLimit = limit
			provider := trace.NewTracerProvider(trace.WithSpanProcessor(spans), trace.WithRawSpanLimits(limits))
			observer, err := redlatchotel.New(redlatchotel.WithTracerProvider(provider))
			locktest.Must(t, err)
			p := testbed.Start(t).Proxy()
			rdb := p.Client()
			locktest.Must(t, redisotel.InstrumentTracing(rdb, redisotel.WithTracerProvider(provider)))
			useBytesEverywhere(t, locktest.New(t, rdb, redlatch.WithObserver(observer), redlatch.WithOperator(notText)))

			// redisotel would record the server's words by itself, so this client goes without it.
			p.Reject(testbed.Scripts, "ERR refused "+notText)
			_, err = locktest.New(t, p.Client(), redlatch.WithObserver(observer)).Mutex("refused").TryLock(t.Context())
			locktest.Is(t, err, redlatch.ErrUnavailable)
			allAreText(t, textsOfSpans(spans), wanted...)
		})
	}
}

func TestMetricsHaveOnlyText(t *testing.T) {
	t.Parallel()
	reader := metric.NewManualReader()
	observer, err := redlatchotel.New(
		redlatchotel.WithMeterProvider(metric.NewMeterProvider(metric.WithReader(reader))),
		redlatchotel.WithNameLabel(func(name string) string { return name[:2] }))
	locktest.Must(t, err)
	useBytesEverywhere(t, locktest.New(t, testbed.Start(t).Client(), redlatch.WithObserver(observer)))

	var collected metricdata.ResourceMetrics
	locktest.Must(t, reader.Collect(t.Context(), &collected))
	var texts []string
	for _, m := range collected.ScopeMetrics[0].Metrics {
		switch data := m.Data.(type) {
		case metricdata.Histogram[float64]:
			for _, point := range data.DataPoints {
				texts = append(texts, textsOf(point.Attributes.ToSlice())...)
			}
		case metricdata.Sum[int64]:
			for _, point := range data.DataPoints {
				texts = append(texts, textsOf(point.Attributes.ToSlice())...)
			}
		}
	}
	allAreText(t, texts, `j\xc3`)
}
