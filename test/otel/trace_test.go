package otel_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/extra/redisotel/v9"
	"github.com/redis/go-redis/v9"
	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	api "go.opentelemetry.io/otel/trace"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
	"github.com/redlatch/redlatch/redlatchotel"
	"github.com/redlatch/redlatch/redlatchtest"
)

// A traced is an observer, and what it has recorded.
type traced struct {
	*tracetest.SpanRecorder
	provider *trace.TracerProvider
	observer redlatch.Observer
}

func newTraced(t *testing.T) traced {
	spans := tracetest.NewSpanRecorder()
	provider := trace.NewTracerProvider(trace.WithSpanProcessor(spans))
	observer, err := redlatchotel.New(redlatchotel.WithTracerProvider(provider))
	locktest.Must(t, err)
	return traced{spans, provider, observer}
}

func (tr traced) within(ctx context.Context, name string, work func(context.Context) error) error {
	ctx, span := tr.provider.Tracer("test").Start(ctx, name)
	defer span.End()
	return work(ctx)
}

// paths returns each span with its ancestors, and with redisotel's own all as one "redis".
func (tr traced) paths() (paths []string) {
	byID := map[api.SpanID]trace.ReadOnlySpan{}
	for _, s := range tr.Ended() {
		if s.Name() != "redis.dial" { // go-redis dials for its pool, under no caller's context.
			byID[s.SpanContext().SpanID()] = s
		}
	}
	for _, s := range byID {
		var names []string
		for ; s != nil; s = byID[s.Parent().SpanID()] {
			if strings.Contains(s.InstrumentationScope().Name, "redisotel") {
				names = []string{"redis"}
			} else {
				names = slices.Insert(names, 0, s.Name())
			}
		}
		paths = append(paths, strings.Join(names, " > "))
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

func nothing(context.Context) error { return nil }

func TestARequestIsOneTrace(t *testing.T) {
	tr, rdb := newTraced(t), testbed.Start(t).Client()
	locktest.Must(t, redisotel.InstrumentTracing(rdb, redisotel.WithTracerProvider(tr.provider)))
	locks := locktest.New(t, rdb, redlatch.WithObserver(tr.observer), redlatch.WithPollOnly())
	locktest.Must(t, tr.within(t.Context(), "request", func(ctx context.Context) error {
		return locks.Mutex("x").Do(ctx, func(ctx context.Context) error {
			hold, _ := redlatch.HoldFrom(ctx)
			locktest.Must(t, hold.Extend(ctx, time.Minute))
			return tr.within(ctx, "work", nothing)
		})
	}))
	want := []string{
		"request", "request > redlatch.acquire", "request > redlatch.acquire > redis",
		"request > redlatch.hold", "request > redlatch.hold > redis", "request > redlatch.hold > work",
	}
	if got := tr.paths(); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestWorkIsAChildOfTheHoldInEveryRecipe(t *testing.T) {
	for name, run := range map[string]func(context.Context, *redlatch.Client, func(context.Context) error) error{
		"All": func(ctx context.Context, c *redlatch.Client, work func(context.Context) error) error {
			return redlatch.All(c.Mutex("a"), c.Mutex("b")).Do(ctx, work)
		},
		"Any": func(ctx context.Context, c *redlatch.Client, work func(context.Context) error) error {
			return redlatch.Any(c.Mutex("a"), c.Mutex("b")).Do(ctx, work)
		},
		"Once": func(ctx context.Context, c *redlatch.Client, work func(context.Context) error) error {
			_, err := c.Once("a", time.Hour).Do(ctx, work)
			return err
		},
		"Election": func(ctx context.Context, c *redlatch.Client, work func(context.Context) error) error {
			return c.Election("a").Run(ctx, "", func(ctx context.Context, _ *redlatch.Term) error { return work(ctx) })
		},
	} {
		tr := newTraced(t)
		locks := redlatchtest.New(t, redlatch.WithObserver(tr.observer))
		locktest.Must(t, run(t.Context(), locks, func(ctx context.Context) error { return tr.within(ctx, "work", nothing) }))
		if got, want := tr.paths(), []string{"redlatch.acquire", "redlatch.hold", "redlatch.hold > work"}; !slices.Equal(got, want) || len(tr.Started()) != len(tr.Ended()) {
			t.Errorf("%s: %q, and %d of %d spans have ended", name, got, len(tr.Ended()), len(tr.Started()))
		}
	}
}

func TestObserverBehindAWrapperStillMakesSpans(t *testing.T) {
	tr := newTraced(t)
	locks := redlatchtest.New(t, redlatch.WithObserver(redlatch.ObserverFunc(tr.observer.Observe)))
	locktest.Must(t, locks.Mutex("x").Do(t.Context(), nothing))
	if got := tr.paths(); !slices.Equal(got, []string{"redlatch.acquire", "redlatch.hold"}) {
		t.Error(got)
	}
}

// A careless Tracer drops the context that it is given, and panics.
type careless struct{ redlatch.ObserverFunc }

func (careless) BeginAcquire(context.Context, string, redlatch.Kind) (context.Context, func(error)) {
	panic("careless")
}

func (careless) BeginHold(context.Context, string, redlatch.Kind) (context.Context, func(error)) {
	return context.Background(), nil
}

func TestTracerCannotKeepAHolderFromHearing(t *testing.T) {
	server := redlatchtest.Embed(t)
	locks := server.Client(redlatch.WithObserver(careless{func(context.Context, redlatch.Event) {}}))
	hold := locktest.Lock(t, t.Context(), locks.Mutex("x"))
	server.Lose("x")
	locktest.Is(t, context.Cause(hold.Context()), redlatch.ErrLost)
}

// A spanless Tracer returns no context for a hold.
type spanless struct{ careless }

func (spanless) BeginHold(context.Context, string, redlatch.Kind) (context.Context, func(error)) {
	return nil, nil
}

func TestTracerThatBeginsNoSpanFailsNoLock(t *testing.T) {
	locks := redlatchtest.New(t, redlatch.WithObserver(spanless{careless{func(context.Context, redlatch.Event) {}}}))
	a, b := locks.Mutex("a"), locks.Mutex("b")
	ran := 0
	count := func(context.Context) error { ran++; return nil }
	locktest.Must(t, a.Do(t.Context(), count))
	locktest.Must(t, redlatch.All(a, b).Do(t.Context(), count))
	locktest.Must(t, redlatch.Any(a, b).Do(t.Context(), count))
	if ran != 3 {
		t.Errorf("%d of 3 functions ran", ran)
	}
}

type tenantKey struct{}

// A tenantHook sends a pipeline to another database if its context has a tenant.
type tenantHook struct{ tenants *redis.Client }

func (tenantHook) DialHook(next redis.DialHook) redis.DialHook          { return next }
func (tenantHook) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (h tenantHook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		if ctx.Value(tenantKey{}) == nil {
			return next(ctx, cmds)
		}
		_, err := h.tenants.Pipelined(ctx, func(pipe redis.Pipeliner) error { return pipe.BatchProcess(ctx, cmds...) })
		return err
	}
}

func TestHookThatPicksTheDatabaseByAContextValueGivesNoSecondHolder(t *testing.T) {
	for name, observer := range map[string]redlatch.Observer{"Plain": nil, "Traced": newTraced(t).observer} {
		t.Run(name, func(t *testing.T) {
			s := testbed.Start(t)
			tenants := s.Client(func(o *redis.Options) { o.DB = 3 })
			connect := func() *redlatch.Client {
				rdb := s.Client()
				rdb.AddHook(tenantHook{tenants})
				return locktest.New(t, rdb, redlatch.WithObserver(observer))
			}
			alone, batched := connect(), connect()
			ctx := context.WithValue(t.Context(), tenantKey{}, "acme")
			const names = 200
			for i := range names {
				hold := locktest.Lock(t, ctx, alone.Mutex(fmt.Sprint(i)))
				locktest.Must(t, hold.Extend(hold.Context(), time.Minute))
				if hold.Context().Value(tenantKey{}) == nil {
					t.Fatal("the hold's context has lost its caller's value")
				}
			}
			var wg sync.WaitGroup
			for i := range names {
				wg.Go(func() {
					if _, err := batched.Mutex(fmt.Sprint(i)).TryLock(ctx); !errors.Is(err, redlatch.ErrBusy) {
						t.Errorf("a second client got %v for name %d", err, i)
					}
				})
			}
			wg.Wait()
			_, err := alone.Latch("latch").Set(ctx, 1)
			locktest.Must(t, err)
			if keys := tenants.Keys(t.Context(), "*").Val(); len(keys) > 0 {
				t.Errorf("the hook has seen a tenant for %q", keys)
			}
		})
	}
}
