package turnstile_test

import (
	"sync"
	"testing"

	"github.com/redlatch/redlatch/internal/turnstile"
)

type (
	lines  = turnstile.Lines[string, int, string]
	waiter = turnstile.Waiter[string, int, string]
)

func fresh() *int { return new(int) }

func join(ls *lines, n int) []*waiter {
	waiters := make([]*waiter, n)
	for i := range waiters {
		waiters[i], _ = ls.Join("key", fresh)
	}
	return waiters
}

// expect checks a waiter's place, and takes its wake-up signal.
func expect(t *testing.T, w *waiter, head, gifted, woken bool) {
	t.Helper()
	var signalled bool
	select {
	case <-w.Wake:
		signalled = true
	default:
	}
	if h, g := w.Place(); h != head || g != gifted || signalled != woken {
		t.Fatalf("head, gifted and woken are %v %v %v, want %v %v %v", h, g, signalled, head, gifted, woken)
	}
}

func leave(t *testing.T, w *waiter, gift string, last bool) {
	t.Helper()
	if g, l := w.Leave(); g != gift || l != last {
		t.Fatalf("Leave returned %q and %v, want %q and %v", g, l, gift, last)
	}
}

func TestOnlyTheNextInLineIsWokenWhenTheHeadLeaves(t *testing.T) {
	w := join(new(lines), 3)
	expect(t, w[0], true, false, false)
	expect(t, w[1], false, false, false)
	leave(t, w[0], "", false)
	expect(t, w[1], true, false, true)
	expect(t, w[2], false, false, false)
}

func TestLeavingFromTheMiddleOrTheEndKeepsTheOrder(t *testing.T) {
	var ls lines
	w := join(&ls, 4)
	leave(t, w[1], "", false)
	leave(t, w[3], "", false)
	late := join(&ls, 1)[0]
	expect(t, w[0], true, false, false)
	expect(t, w[2], false, false, false)
	leave(t, w[0], "", false)
	expect(t, late, false, false, false)
	leave(t, w[2], "", false)
	expect(t, late, true, false, true)
	leave(t, late, "", true)
}

func TestStateLastsAsLongAsItsLine(t *testing.T) {
	var ls lines
	first, state := ls.Join("key", fresh)
	second, shared := ls.Join("key", fresh)
	if _, other := ls.Join("other", fresh); shared != state || other == state {
		t.Fatal("waiters must share a state exactly when they share a key")
	}
	leave(t, first, "", false)
	if !ls.Occupied("key") {
		t.Fatal("a line with a waiter is not occupied")
	}
	leave(t, second, "", true)
	if ls.Occupied("key") {
		t.Fatal("an empty line is occupied")
	}
	if _, next := ls.Join("key", fresh); next == state {
		t.Fatal("a new line got the old state")
	}
}

func TestGiftGoesToTheFirstWaiterWithoutOne(t *testing.T) {
	var ls lines
	w := join(&ls, 2)
	if !ls.Give("key", "a") || !ls.Give("key", "b") || ls.Give("key", "c") || ls.Give("other", "d") {
		t.Fatal("two waiters must take exactly the first two gifts")
	}
	expect(t, w[0], true, true, true)
	expect(t, w[1], false, true, true)
	leave(t, w[1], "b", false)
	leave(t, w[0], "a", true)
}

func TestGiveBehindReachesOnlyThoseBehindAndReplacesNoGift(t *testing.T) {
	var ls lines
	w := join(&ls, 4)
	w[2].GiveBehind("first")
	w[1].GiveBehind("second")
	late := join(&ls, 1)[0]
	for i, gift := range []string{"", "", "second", "first"} {
		leave(t, w[i], gift, false)
	}
	leave(t, late, "", true)
}

func TestGiftIsNeitherLostNorDoubledWhenItsWaiterIsLeaving(t *testing.T) {
	var ls lines
	for range 2000 {
		w := join(&ls, 1)[0]
		var given bool
		var wg sync.WaitGroup
		wg.Go(func() { given = ls.Give("key", "lock") })
		var gift string
		wg.Go(func() { gift, _ = w.Leave() })
		if wg.Wait(); given != (gift == "lock") {
			t.Fatalf("Give returned %v, and the waiter left with %q", given, gift)
		}
	}
}

// The race detector is the judge of the unguarded counter.
func TestOneGoroutineAtATimeActsForALine(t *testing.T) {
	const goroutines = 200
	var ls lines
	var wg sync.WaitGroup
	keeper, count := ls.Join("key", fresh)
	for range goroutines {
		w, state := ls.Join("key", fresh)
		wg.Go(func() {
			for head, _ := w.Place(); !head; head, _ = w.Place() {
				<-w.Wake
			}
			*state++
			w.Leave()
		})
	}
	keeper.Leave()
	if wg.Wait(); *count != goroutines {
		t.Fatalf("counted %d, want %d", *count, goroutines)
	}
}
