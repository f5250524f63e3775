package kinds

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

func TestReadersShareAndTheLastOneLetsTheWriterIn(t *testing.T) {
	s := start(t)
	a, b := connect(t, s).RWMutex("x"), connect(t, s).RWMutex("x")
	reads := append(many(t, 10, a.Reader()), many(t, 10, b.Reader())...)
	for _, h := range reads {
		locktest.Busy(t, a.Writer())
		unlock(t, h)
	}
	write, err := a.Writer().TryLock(t.Context())
	locktest.Must(t, err)
	locktest.Busy(t, b.Writer())
	locktest.Busy(t, b.Reader())
	unlock(t, write)
	locktest.Empty(t, s)
}

func TestDeadReaderIsNotKeptAliveByALiveOne(t *testing.T) {
	s := start(t)
	a, sever := severable(t, s, shortLease)
	b := connect(t, s, shortLease)
	dead := locktest.Lock(t, t.Context(), a.RWMutex("x").Reader())
	live := locktest.Lock(t, t.Context(), b.RWMutex("x").Reader())
	locktest.Must(t, dead.Extend(t.Context(), lease))
	sever()

	write := locktest.Go(t.Context(), connect(t, s).RWMutex("x").Writer())
	waitsFor(t, write, 5*lease)
	locktest.Is(t, dead.Err(), redlatch.ErrLost)
	// From here on, only a release can free the lock in time.
	locktest.Must(t, live.Extend(t.Context(), time.Minute))
	unlock(t, live)
	unlock(t, locktest.Granted(t, write))
	// The dead one was renewed before the cut, and its record lasts as long as the longest lease did.
	locktest.Must(t, s.Admin().HDel(t.Context(), "x{x}:redlatch:records", dead.Owner()).Err())
	locktest.Empty(t, s)
}

func TestReaderWithAShortLeaseDoesNotShortenAnothers(t *testing.T) {
	s := start(t)
	long := locktest.Lock(t, t.Context(), connect(t, s).RWMutex("x").Reader(), redlatch.Lease(time.Hour))
	rw := connect(t, s).RWMutex("x")
	short := locktest.Lock(t, t.Context(), rw.Reader(), redlatch.Lease(lease))
	locktest.Must(t, short.Extend(t.Context(), lease))
	unlock(t, short)
	if left := s.Admin().PTTL(t.Context(), "x").Val(); left < time.Until(long.ValidUntil()) {
		t.Fatalf("the key has %v left, under a read for an hour", left)
	}
	locktest.Busy(t, rw.Writer())
}

func TestReadersWaitingOnAWriterEnterTogether(t *testing.T) {
	s := start(t)
	owner := connect(t, s)
	write := locktest.Lock(t, t.Context(), owner.RWMutex("x").Writer())
	waits := make(chan struct{}, 10)
	observer := redlatch.WithObserver(redlatch.ObserverFunc(func(_ context.Context, e redlatch.Event) {
		if e.Type == redlatch.EventWait {
			waits <- struct{}{}
		}
	}))
	var attempts []<-chan locktest.Attempt
	for range 2 {
		reader := connect(t, s, observer).RWMutex("x").Reader()
		for range 5 {
			attempts = append(attempts, locktest.Go(t.Context(), reader))
			locktest.Receive(t, waits)
		}
	}
	locktest.Queued(t, owner, "x", 2)
	next := locktest.Go(t.Context(), owner.RWMutex("x").Writer())
	locktest.Queued(t, owner, "x", 3)
	unlock(t, write)

	var reads []*redlatch.Hold
	for _, attempt := range attempts {
		reads = append(reads, locktest.Granted(t, attempt))
	}
	waitsFor(t, next, 100*time.Millisecond)
	unlock(t, reads...)
	unlock(t, locktest.Granted(t, next))
}

func TestWaitingWriterHoldsOffNewReadersButNotReentry(t *testing.T) {
	s := start(t)
	c := connect(t, s)
	reader := c.RWMutex("x").Reader()
	read := locktest.Lock(t, t.Context(), reader)
	write := locktest.Go(t.Context(), connect(t, s).RWMutex("x").Writer())
	locktest.Queued(t, c, "x", 1)

	locktest.Busy(t, reader)
	late := locktest.Go(t.Context(), reader)
	locktest.Queued(t, c, "x", 2)
	nested, err := reader.TryLock(read.Context())
	locktest.Must(t, err)
	unlock(t, nested, read)

	h := locktest.Granted(t, write)
	waitsFor(t, late, 100*time.Millisecond)
	unlock(t, h)
	unlock(t, locktest.Granted(t, late))
}

func TestOverlappingReadersDoNotStarveAWriter(t *testing.T) {
	s := start(t)
	for range 2 {
		stream(t, 6, connect(t, s).RWMutex("x").Reader())
	}
	writer := connect(t, s).RWMutex("x").Writer()
	for range 5 {
		unlock(t, locktest.Lock(t, t.Context(), writer))
	}
}

func TestStreamOfWritersDoesNotStarveAReader(t *testing.T) {
	s := start(t)
	for range 2 {
		stream(t, 4, connect(t, s).RWMutex("x").Writer())
	}
	reader := connect(t, s).RWMutex("x").Reader()
	for range 5 {
		unlock(t, locktest.Lock(t, t.Context(), reader))
	}
}

func TestReadersResumeWhenTheWaitingWriterDies(t *testing.T) {
	s := start(t)
	c := connect(t, s)
	reader := c.RWMutex("x").Reader()
	read := locktest.Lock(t, t.Context(), reader)
	doomed, sever := severable(t, s)
	locktest.Go(t.Context(), doomed.RWMutex("x").Writer())
	locktest.Queued(t, c, "x", 1)
	locktest.Busy(t, reader)
	sever()
	unlock(t, locktest.Lock(t, t.Context(), reader), read)
}

func TestReadersResumeWhenTheWriterDiesInside(t *testing.T) {
	s := start(t)
	doomed, sever := severable(t, s, shortLease)
	write := locktest.Lock(t, t.Context(), doomed.RWMutex("x").Writer())
	sever()
	read := locktest.Lock(t, t.Context(), connect(t, s).RWMutex("x").Reader())
	locktest.Is(t, context.Cause(write.Context()), redlatch.ErrLost)
	unlock(t, read)
}

func TestDowngradeKeepsTheReadAndAdmitsOnlyReaders(t *testing.T) {
	s := start(t)
	c := connect(t, s, shortLease)
	mine, theirs := c.RWMutex("x"), connect(t, s).RWMutex("x")
	write := locktest.Lock(t, t.Context(), mine.Writer())
	read := locktest.Lock(t, write.Context(), mine.Reader())
	locktest.Busy(t, theirs.Reader())
	waiting := locktest.Go(t.Context(), theirs.Reader())
	locktest.Queued(t, c, "x", 1)

	unlock(t, write)
	unlock(t, locktest.Granted(t, waiting))
	next := locktest.Go(t.Context(), theirs.Writer())
	waitsFor(t, next, 2*lease)
	locktest.Must(t, context.Cause(read.Context()))
	unlock(t, read)
	unlock(t, locktest.Granted(t, next))
	locktest.Empty(t, s)
}

func TestWriteInsideAReadIsADeadlock(t *testing.T) {
	s := start(t)
	rw := connect(t, s).RWMutex("x")
	read := locktest.Lock(t, t.Context(), rw.Reader())
	_, err := rw.Writer().Lock(read.Context(), redlatch.Wait(locktest.Promptly))
	locktest.Is(t, err, redlatch.ErrDeadlock)
	unlock(t, read)

	write := locktest.Lock(t, t.Context(), rw.Writer())
	read = locktest.Lock(t, write.Context(), rw.Reader())
	unlock(t, write)
	_, err = rw.Writer().Lock(read.Context(), redlatch.Wait(locktest.Promptly))
	locktest.Is(t, err, redlatch.ErrDeadlock)
	unlock(t, read)
}

func TestNestedReadsOverlapAndHoldOffANestedWrite(t *testing.T) {
	s := start(t)
	rw := connect(t, s).RWMutex("x")
	write := locktest.Lock(t, t.Context(), rw.Writer())
	first, second := locktest.Lock(t, write.Context(), rw.Reader()), locktest.Lock(t, write.Context(), rw.Reader())
	nested := locktest.Go(write.Context(), rw.Writer())
	unlock(t, first)
	waitsFor(t, nested, 100*time.Millisecond)
	unlock(t, second)
	unlock(t, locktest.Granted(t, nested), write)
	locktest.Empty(t, s)
}

func TestKindsOnOneNameExcludeEachOther(t *testing.T) {
	s := start(t)
	c := connect(t, s)
	lockers := []redlatch.Locker{c.Mutex("x"), c.RWMutex("x").Reader(), c.RWMutex("x").Writer(), c.Semaphore("x", 3)}
	for i, held := range lockers {
		h := locktest.Lock(t, t.Context(), held)
		for j, other := range lockers {
			if j != i {
				locktest.Busy(t, other)
			}
		}
		unlock(t, h)
	}
}

func TestReleasingReadersCostsInProportionToTheirNumber(t *testing.T) {
	s := start(t)
	// No renewal is to fall into the count.
	reader := connect(t, s).RWMutex("x", redlatch.Lease(time.Hour)).Reader()
	cost := func(n int) int {
		holds := many(t, n, reader)
		before := commandsRun(t, s)
		unlock(t, holds...)
		return commandsRun(t, s) - before
	}
	few, lots := cost(100), cost(1000)
	if few < 100 || lots > 12*few {
		t.Fatalf("releasing 100 readers ran %d commands, and 1,000 ran %d", few, lots)
	}
	for _, whole := range []string{"hgetall", "hkeys", "hvals"} {
		if s.Admin().InfoMap(t.Context(), "commandstats").Item("Commandstats", "cmdstat_"+whole) != "" {
			t.Errorf("%s ran, whose cost grows with the number of readers", whole)
		}
	}
}

// commandsRun includes those that scripts run.
func commandsRun(t *testing.T, s *testbed.Server) int {
	n, err := strconv.Atoi(s.Admin().InfoMap(t.Context(), "stats").Item("Stats", "total_commands_processed"))
	locktest.Must(t, err)
	return n
}
