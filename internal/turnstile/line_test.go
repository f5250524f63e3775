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

func fresh(*turnstile.Line[string, int, string]) {}

func join(ls *lines, n int) []*waiter {
	waiters := make([]*waiter, n)
	for i := range waiters {
		waiters[i] = ls.Join("key", fresh)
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
	if g, l := w.Leave(true); g != gift || l != last {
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

func TestNextHeadIsWokenOnlyForNewsThatTheLastOneLeft(t *testing.T) {
	var ls lines
	w := join(&ls, 3)
	expect(t, w[0], true, false, false)
	ls.Give("key", "a")
	w[0].Leave(false)
	expect(t, w[1], true, false, false)

	ls.Give("key", "b")
	w[1].Line.Signal()
	expect(t, w[1], true, true, true)
	w[1].Leave(false)
	expect(t, w[2], true, false, true)
}

func TestNobodyJoinsOrEndsAnothersLineThroughALoneWaiter(t *testing.T) {
	var ls lines
	listed, lone := ls.Join("", fresh), ls.Alone()
	leave(t, lone, "", true)
	if !ls.Occupied("") {
		t.Fatal("the lone waiter took the listed line with it")
	}
	leave(t, listed, "", true)
}

func TestStateLastsAsLongAsItsLine(t *testing.T) {
	var ls lines
	first, second := ls.Join("key", fresh), ls.Join("key", fresh)
	if second.Line != first.Line || ls.Join("other", fresh).Line == first.Line {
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
	if ls.Join("key", fresh).Line == first.Line {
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
		wg.Go(func() { gift, _ = w.Leave(true) })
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
	keeper := ls.Join("key", fresh)
	count := &keeper.Line.State
	for range goroutines {
		w := ls.Join("key", fresh)
		wg.Go(func() {
			for head, _ := w.Place(); !head; head, _ = w.Place() {
				<-w.Wake
			}
			w.Line.State++
			w.Leave(true)
		})
	}
	keeper.Leave(true)
	if wg.Wait(); *count != goroutines {
		t.Fatalf("counted %d, want %d", *count, goroutines)
	}
}
