package dashboard

import (
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/store"
	redisstore "github.com/redlatch/redlatch/internal/store/redis"
)

func TestAVerdictSaysNoMoreThanIsKnown(t *testing.T) {
	nest := func(waited, held *lock) {
		waited.entries[0].Inside = []string{redisstore.Digest(held.Holders[0].Owner)}
	}
	share := func(l *lock, held, wanted redlatch.Kind, entry store.Waiter) {
		l.Kind, l.Queue[0].Kind, l.entries[0] = held, wanted, entry
		l.Holders = append(l.Holders, holder(l.Name, "idle", time.Minute))
	}
	const read, semaphore = redlatch.KindRead, redlatch.KindSemaphore
	// Each case changes two processes that each hold a mutex and wait for the other's.
	for name, c := range map[string]struct {
		change func(a, b *lock)
		want   verdict
	}{
		"two processes":             {func(_, _ *lock) {}, suspected},
		"two nested runs":           {func(a, b *lock) { nest(a, b); nest(b, a) }, deadlocked},
		"a run and a process":       {nest, suspected},
		"a run inside another hold": {func(a, _ *lock) { nest(a, heldBy("c", "two", 0)) }, ""},
		"a wait that is new":        {func(a, _ *lock) { a.Queue[0].Since = time.Now() }, ""},
		"a hold that is new":        {func(a, _ *lock) { a.Holders[0].Since = time.Now() }, ""},
		"a hold of unknown age":     {func(a, _ *lock) { a.Holders[0].Since = time.Time{} }, suspected},
		"a hold that is kept":       {func(a, _ *lock) { a.Holders[0].State = redlatch.StateKept }, ""},
		"a run that has died":       {func(a, b *lock) { nest(a, b); nest(b, a); a.Holders[0].State = redlatch.StateNotRenewing }, ""},
		"a campaign":                {func(a, _ *lock) { a.Holders[0].Owner = "0b5e1c3a-7f52-4c1e-9d0a-3f6b8e2a4c71:1:1@one|17|value" }, ""},
		"goroutines taking turns":   {func(a, b *lock) { a.Queue[0].Host, b.Queue[0].Host = "one", "two" }, ""},
		"a writer behind readers":   {func(a, _ *lock) { share(a, read, redlatch.KindWrite, store.Waiter{}) }, suspected},
		"a reader beside readers":   {func(a, _ *lock) { share(a, read, read, store.Waiter{}) }, ""},
		"one permit of two":         {func(a, _ *lock) { share(a, semaphore, semaphore, store.Waiter{Permits: 1, Limit: 2}) }, ""},
		"both permits":              {func(a, _ *lock) { share(a, semaphore, semaphore, store.Waiter{Permits: 2, Limit: 2}) }, suspected},
		"two of three, one to come": {func(a, _ *lock) {
			share(a, semaphore, semaphore, store.Waiter{Permits: 2, Limit: 3})
			a.Holders[0].Count = 2
		}, suspected},
	} {
		a, b := heldBy("a", "one", time.Minute, "two"), heldBy("b", "two", time.Minute, "one")
		c.change(a, b)
		w := findWaits([]*lock{a, b}, time.Now())
		if a.Verdict != c.want || b.Verdict != c.want || w.chainFrom(a).Verdict != c.want || len(w.cycles) != min(len(c.want), 1) {
			t.Errorf("%s: %q and %q, in %d cycles; want %q", name, a.Verdict, b.Verdict, len(w.cycles), c.want)
		}
	}
}

func TestAHolderInACycleIsShownBeforeACrowdOfOthers(t *testing.T) {
	a, b := heldBy("a", "one", time.Minute, "two"), heldBy("b", "two", time.Minute, "one")
	for range linksInChain {
		a.Holders = append([]redlatch.Holder{holder("a", "idle", time.Hour)}, a.Holders...)
	}
	links := findWaits([]*lock{a, b}, time.Now()).chainFrom(a).Links
	if listed := a.Listed().Shown[0].Host; listed != "one" || links.Shown[0].Holder.Host != "one" || links.Shown[1].Holder.Host != "two" || links.More != 2 {
		t.Errorf("the list begins with %s, and the chain with %+v", listed, links.Shown[:2])
	}
}
