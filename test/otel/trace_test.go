package otel_test

import (
	"context"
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
		if _, err := locks.Inspect(ctx, "x"); err != nil {
			return err
		}
		return locks.Mutex("x").Do(ctx, func(ctx context.Context) error {
			hold, _ := redlatch.HoldFrom(ctx)
			locktest.Must(t, hold.Extend(ctx, time.Minute))
			return tr.within(ctx, "work", nothing)
		})
	}))
	want := []string{
		"request", "request > redis", "request > redlatch.acquire", "request > redlatch.acquire > redis",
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

// A tenantHook notes the tenant of each script, and with prefixes puts it before the keys.
type tenantHook struct {
	prefixes bool
	mu       sync.Mutex
	seen     []string
}

func (*tenantHook) DialHook(next redis.DialHook) redis.DialHook          { return next }
func (*tenantHook) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (h *tenantHook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		tenant, _ := ctx.Value(tenantKey{}).(string)
		if args := cmds[0].Args(); strings.HasPrefix(cmds[0].Name(), "eval") {
			h.mu.Lock()
			h.seen = append(h.seen, tenant)
			h.mu.Unlock()
			defer copy(args, slices.Clone(args)) // It leaves no trace of a change.
			for i := 0; h.prefixes && i < args[2].(int); i++ {
				args[3+i] = fmt.Sprint(tenant, args[3+i])
			}
		}
		return next(ctx, cmds)
	}
}

func TestHookSeesTheValuesOfALoneCallButNotItsEnd(t *testing.T) {
	hook, rdb := &tenantHook{}, testbed.Start(t).Client()
	rdb.AddHook(hook)
	locks := locktest.New(t, rdb, redlatch.WithPollOnly())
	ctx, cancel := context.WithCancel(context.WithValue(t.Context(), tenantKey{}, "acme:"))
	locktest.Must(t, locks.Mutex("x").Do(ctx, func(ctx context.Context) error {
		defer cancel()
		_, err := locks.Latch("latch").Count(ctx)
		return err
	}))
	if len(hook.seen) < 3 || !slices.Equal(slices.Compact(hook.seen), []string{"acme:"}) {
		t.Errorf("the hook has seen %q", hook.seen)
	}
}

func TestHookDoesNotSeeAContextWhoseCallHasReturned(t *testing.T) {
	hook, rdb := &tenantHook{}, testbed.Start(t).Client()
	rdb.AddHook(hook)
	of := func(tenant string) context.Context { return context.WithValue(t.Context(), tenantKey{}, tenant) }
	hold := locktest.Lock(t, of("lock"), locktest.New(t, rdb, redlatch.WithPollOnly()).Mutex("x"))
	locktest.Must(t, hold.Extend(of("extend"), time.Minute))
	locktest.Must(t, hold.Unlock())
	if seen := slices.Compact(hook.seen); !slices.Equal(seen, []string{"lock", "extend", ""}) {
		t.Errorf("the hook has seen %q", seen)
	}
}

func TestHookThatChangesKeysByContextGivesNoSecondHolder(t *testing.T) {
	s := testbed.Start(t)
	rdb := s.Client()
	rdb.AddHook(&tenantHook{prefixes: true})
	locktest.Lock(t, context.WithValue(t.Context(), tenantKey{}, "acme:"), locktest.New(t, rdb).Mutex("x"))
	// In a batch the hook sees no tenant, and so locks this key.
	locktest.Busy(t, locktest.New(t, s.Client()).Mutex("x"))
	if keys := s.Admin().Keys(t.Context(), "acme:*").Val(); len(keys) > 0 {
		t.Errorf("%q are left", keys)
	}
}
