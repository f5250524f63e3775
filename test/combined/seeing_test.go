package combined

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/redlatchtest"
)

type (
	spanKey   struct{}
	absentKey struct{}
)

// A tracer adds a value to each context that it is given.
type tracer struct{}

func (tracer) Observe(context.Context, redlatch.Event) {}

func (tracer) BeginAcquire(ctx context.Context, name string, _ redlatch.Kind) (context.Context, func(error)) {
	return context.WithValue(ctx, spanKey{}, "acquire "+name), func(error) {}
}

func (tracer) BeginHold(ctx context.Context, name string, _ redlatch.Kind) (context.Context, func(error)) {
	return context.WithValue(ctx, spanKey{}, "hold "+name), func(error) {}
}

// A countingContext counts how often it is asked for absentKey.
type countingContext struct {
	context.Context
	lookups atomic.Int64
}

func (c *countingContext) Value(key any) any {
	if key == (absentKey{}) {
		c.lookups.Add(1)
	}
	return c.Context.Value(key)
}

func TestLookupUnderTracedHoldsWalksTheChainOnce(t *testing.T) {
	inBubble(t, func(t *testing.T, server *redlatchtest.Embedded) {
		root := &countingContext{Context: t.Context()}
		var ctx context.Context = root
		for _, m := range mutexes(server.Client(redlatch.WithObserver(tracer{})), "level", 14) {
			ctx = locktest.Lock(t, ctx, m).Context()
		}
		equal(t, "the span", ctx.Value(spanKey{}), "hold level 13")
		equal(t, "the absent value", ctx.Value(absentKey{}), nil)
		equal(t, "the number of lookups that reached the root", root.lookups.Load(), 1)
	})
}

func TestEveryObserverHearsInTheOrderGiven(t *testing.T) {
	inBubble(t, func(t *testing.T, server *redlatchtest.Embedded) {
		var heard []string
		observer := func(name string) redlatch.ClientOption {
			return redlatch.WithObserver(redlatch.ObserverFunc(func(_ context.Context, e redlatch.Event) {
				heard = append(heard, fmt.Sprint(name, " ", e.Type))
			}))
		}
		free(t, server.Client(observer("first"), observer("second")).Mutex("x"))
		equal(t, "what was heard", strings.Join(heard, ", "), "first grant, second grant, first release, second release")
	})
}

func TestLeaderWithAFixedLeaseIsShownAsLeased(t *testing.T) {
	inBubble(t, func(t *testing.T, server *redlatchtest.Embedded) {
		term, err := server.Client().Election("x", redlatch.Lease(time.Hour)).Campaign(t.Context(), "first")
		locktest.Must(t, err)
		follower := server.Client().Election("x")
		for _, next := range []string{"second", "third"} {
			time.Sleep(time.Minute) // A watchdog would be overdue by now.
			leader, err := follower.Leader(t.Context())
			locktest.Must(t, err)
			equal(t, "the leader's state", leader.Holder.State, redlatch.StateLeased)
			locktest.Must(t, term.SetValue(t.Context(), next)) // This gives it a new owner.
		}
	})
}
