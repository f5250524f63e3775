package dashboard

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestViewersShareOneReadAndASlowOneIsFollowedByAsLongARest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reads atomic.Int32
		s := newShared(time.Second, func() (int32, error) {
			time.Sleep(10 * time.Second)
			return reads.Add(1), nil
		})
		if r := s.get(t.Context(), time.Second); !errors.Is(r.err, errNoAnswerYet) {
			t.Errorf("before the first read has ended: %+v", r)
		}
		var viewers sync.WaitGroup
		for range 100 {
			viewers.Go(func() {
				for start := time.Now(); time.Since(start) < 55*time.Second; time.Sleep(100 * time.Millisecond) {
					s.get(t.Context(), time.Second)
				}
			})
		}
		viewers.Wait()
		time.Sleep(time.Hour)
		if n := reads.Load(); n != 3 {
			t.Errorf("%d reads of 10 s in a minute, and an hour without viewers", n)
		}
	})
}

func TestFailedReadKeepsTheLastValueAndSaysSinceWhen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var failure error
		s := newShared(time.Second, func() (string, error) { return "locks", failure })
		next := func() reading[string] {
			time.Sleep(time.Second)
			return s.get(t.Context(), time.Second)
		}
		good := next()
		failure = errors.New("down")
		first, second := next(), next()
		if second.err == nil || second.value != "locks" || !second.at.Equal(good.at) || !second.failingSince.Equal(first.failingSince) {
			t.Errorf("in the outage: %+v", second)
		}
		failure = nil
		if r := next(); r.err != nil || !r.failingSince.IsZero() {
			t.Errorf("after it: %+v", r)
		}
	})
}
