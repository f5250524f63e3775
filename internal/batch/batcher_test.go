package batch

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redlatch/redlatch/internal/sched"
)

// A silentServer takes batches, and answers none until it is let go.
type silentServer struct {
	*Batcher
	clock   sched.Scheduler
	batches chan []*Call
	letGo   chan struct{}
}

type handler struct {
	withdrawn bool
	results   chan Result
	recycled  atomic.Int32
}

func (h *handler) Withdrawn() bool { return h.withdrawn }
func (h *handler) Leaving() bool   { return !h.withdrawn }
func (h *handler) Finish(r Result) { h.results <- r }
func (h *handler) Late()           {}
func (h *handler) Recycle()        { h.recycled.Add(1) }

func withSilentServer(t *testing.T, test func(*testing.T, *silentServer)) {
	synctest.Test(t, func(t *testing.T) {
		s := &silentServer{clock: sched.New(), batches: make(chan []*Call, 100), letGo: make(chan struct{})}
		s.Batcher = New(s.clock, func(_ context.Context, calls []*Call) {
			s.batches <- calls
			<-s.letGo
		})
		test(t, s)
		close(s.letGo)
		time.Sleep(time.Second) // The bubble fails if a goroutine or a timer's work outlasts this.
	})
}

func (s *silentServer) add(priority Priority, h *handler) *Call {
	h.results = make(chan Result, 1)
	c := &Call{Priority: priority, Handler: h, Deadline: s.clock.Now() + time.Minute, LeaveBy: s.clock.Now() + 10*time.Second}
	s.Add(c)
	time.Sleep((stallAfter + 1) * tick)
	return c
}

func (s *silentServer) clog() {
	for range 2 * maxActive {
		s.add(Ask, &handler{})
	}
	for range maxActive {
		<-s.batches
	}
}

func TestEachPriorityHasABatchThatLowerOnesCannotTake(t *testing.T) {
	withSilentServer(t, func(t *testing.T, s *silentServer) {
		s.clog()
		for _, priority := range []Priority{Withdrawal, Release, Renewal} {
			s.add(priority, &handler{})
			c := s.add(priority, &handler{})
			if len(s.batches) != 1 || slices.Contains(<-s.batches, c) {
				t.Fatalf("priority %d has no batch of its own, or more than one", priority)
			}
		}
	})
}

func TestCallWaitsForOneBatchOnlyIfThatIsCrowdedAndLikelyToBeQuick(t *testing.T) {
	for _, test := range []struct {
		size       int
		last, want time.Duration // how long the last crowded batch took, and how long the call waits
	}{{crowd - 1, 0, 0}, {crowd, quickBatch, 0}, {crowd, 0, stallAfter * tick}} {
		withSilentServer(t, func(t *testing.T, s *silentServer) {
			send := func(n int) {
				calls := make([]*Call, n)
				for i := range calls {
					calls[i] = &Call{Priority: Ask, Handler: &handler{}, Deadline: time.Minute, LeaveBy: time.Minute}
				}
				s.Add(calls...)
				<-s.batches
			}
			send(crowd)
			time.Sleep(test.last)
			s.letGo <- struct{}{}
			synctest.Wait()

			send(test.size)
			send(1)
			if waited := s.clock.Now() - test.last; waited != test.want {
				t.Errorf("%+v: the call waited for %v", test, waited)
			}
		})
	}
}

func TestQueueOfASilentServerKeepsOnlyWhatIsWanted(t *testing.T) {
	withSilentServer(t, func(t *testing.T, s *silentServer) {
		sent := &handler{}
		s.add(Ask, sent)
		s.clog()
		withdrawn, unsent := &handler{withdrawn: true}, &handler{}
		s.add(Ask, withdrawn)
		s.add(Ask, unsent)
		for _, want := range []struct {
			*handler
			err    error
			copies int
			by     time.Duration
		}{{withdrawn, ErrWithdrawn, 0, 2 * time.Second}, {unsent, ErrNoAnswer, 0, 12 * time.Second}, {sent, ErrNoAnswer, 1, time.Minute + tick}} {
			if r := <-want.results; !errors.Is(r.Err, want.err) || r.Copies != want.copies || s.clock.Now() > want.by {
				t.Errorf("got %+v at %v, want %+v", r, s.clock.Now(), want)
			}
		}
	})
}

func TestBatchHasAMebibyteOfLongRepliesAtMost(t *testing.T) {
	withSilentServer(t, func(t *testing.T, s *silentServer) {
		var calls []*Call
		for _, size := range []int{1 << 20, 1 << 19, 1 << 19, 1 << 18, 1 << 18, 1 << 18} {
			calls = append(calls, &Call{Priority: Bulk, ReplySize: size, Handler: &handler{}, Deadline: time.Minute, LeaveBy: time.Minute})
		}
		s.Add(calls...)
		for _, want := range []int{1, 2, 3} {
			if batch := <-s.batches; len(batch) != want {
				t.Fatalf("a batch has %d calls, want %d", len(batch), want)
			}
		}
	})
}

func TestCallIsRecycledOnceWhenTheLastBatchThatHasItReturns(t *testing.T) {
	for _, firstToReturn := range []int{0, 1} {
		synctest.Test(t, func(t *testing.T) {
			clock, h := sched.New(), &handler{results: make(chan Result, 1)}
			defer clock.Close()
			letGo := [2]chan struct{}{make(chan struct{}), make(chan struct{})}
			// This is how a cluster's calls go.
			shard := New(clock, func(_ context.Context, calls []*Call) {
				calls[0].Finish(Result{})
				<-letGo[0]
			})
			New(clock, func(_ context.Context, calls []*Call) {
				shard.Add(calls...)
				<-letGo[1]
			}).Add(&Call{Handler: h, Deadline: time.Minute, LeaveBy: time.Minute})
			<-h.results

			for want, batch := range []int{firstToReturn, 1 - firstToReturn} {
				close(letGo[batch])
				synctest.Wait()
				if got := int(h.recycled.Load()); got != want {
					t.Errorf("after %d of its 2 batches it has been recycled %d times", want+1, got)
				}
			}
			time.Sleep(time.Second) // The timers stop.
		})
	}
}

func TestCallThatWasGivenUpIsNeverRecycled(t *testing.T) {
	h := &handler{}
	withSilentServer(t, func(_ *testing.T, s *silentServer) {
		s.add(Ask, h)
		<-h.results
	})
	// Its batch has returned by now, which it could have done while the timer was still giving the call up.
	if h.recycled.Load() != 0 {
		t.Error("it has been recycled")
	}
}

// counter is the Handler of many calls.
type counter struct {
	handler
	looks, ended atomic.Int32
}

func (c *counter) Withdrawn() bool {
	c.looks.Add(1)
	return false
}

func (c *counter) Finish(Result) { c.ended.Add(1) }

func TestLongQueueEndsItsCallsAndIsNotReadOnEachTick(t *testing.T) {
	withSilentServer(t, func(t *testing.T, s *silentServer) {
		for range room[Renewal] {
			s.add(Renewal, &handler{})
		}
		const (
			ticks = 10 // the pause between two sweeps
			calls = int32(ticks * tick / sweepPause)
		)
		var c counter
		leaveBy := s.clock.Now() + 3*ticks*tick
		synctest.Wait() // A tick is due now, which must not find a part of the calls.
		for range calls {
			s.Add(&Call{Priority: Renewal, Handler: &c, Deadline: time.Minute, LeaveBy: leaveBy})
		}
		time.Sleep((4*ticks + 1) * tick)
		synctest.Wait()
		if c.ended.Load() != calls || c.looks.Load() > 3*calls {
			t.Errorf("%d of %d calls have ended, after %d looks at them", c.ended.Load(), calls, c.looks.Load())
		}
	})
}
