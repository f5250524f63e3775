package core

import (
	"cmp"
	"time"

	"github.com/redlatch/redlatch/internal/alarm"
)

// An Instant is a reading of a monotonic clock, in nanoseconds from zero upwards.
type Instant int64

// Never is later than every other Instant.
const Never Instant = alarm.Never

// Add returns the instant d after t. It does not go past Never.
func (t Instant) Add(d time.Duration) Instant {
	if d > 0 && t > Never-Instant(d) {
		return Never
	}
	return t + Instant(d)
}

// orNever returns Never for the zero Instant, which stands for one that is not set.
func orNever(t Instant) Instant {
	if t == 0 {
		return Never
	}
	return t
}

// Sub returns the time from u to t.
func (t Instant) Sub(u Instant) time.Duration { return time.Duration(t - u) }

// The shortest and the longest lease.
const (
	MinLease = 10 * time.Millisecond
	MaxLease = 30 * 24 * time.Hour
)

const (
	// handOverWindow is how long after a grant the lock may pass from goroutine to
	// goroutine in memory, before other clients get their turn.
	handOverWindow = 2 * time.Millisecond
	// Grace is how long a call that is ending still waits for Redis: for the answer to its
	// first ask, or for its withdrawal.
	Grace = 100 * time.Millisecond
	// lastsFrom is the age from which a grant's client listens for its revocation. Most end sooner.
	lastsFrom = 500 * time.Millisecond
	// patience is how long a quorum waits for a slow node whose answer matters.
	patience = 250 * time.Millisecond
)

// validFor is how long a lease of d may be relied on. The margin is for clocks that
// drift, for Redis's rounding to milliseconds, and for a timer that fires late.
func validFor(d time.Duration) time.Duration {
	return d - d/100 - min(d/10, 50*time.Millisecond) - 2*time.Millisecond
}

// covering returns a lease that is valid for at least d.
func covering(d time.Duration) time.Duration {
	return d + d/98 + min(d/8+time.Millisecond, 51*time.Millisecond) + 3*time.Millisecond
}

// deadlineOf is when holds must end if they count on a lease from a request that was sent at
// sentAt. The lease may have begun as early as that, so it is not counted from the answer.
//
// Work that expects its lease to be renewed has not planned for the end of it. So its holds
// end a tenth of the lease early, and the work has that long to stop before a successor starts.
func (s step) deadlineOf(sentAt Instant, lease, watchdog time.Duration, renewUntil Instant) Instant {
	deadline := sentAt.Add(validFor(lease))
	if deadline < renewUntil {
		return deadline.Add(-s.timeToStop(lease, watchdog))
	}
	return deadline
}

func (s step) timeToStop(lease, watchdog time.Duration) time.Duration {
	return min(lease, cmp.Or(watchdog, s.config.WatchdogLease)) / 10
}

// PollPause is how long a waiter sleeps when nothing wakes it. With a live
// subscription that is its heartbeat, and its cover for a lost message.
func (c *Config) PollPause(listening bool, polls int) time.Duration {
	pause := time.Second
	if !listening {
		pause = min(10*time.Millisecond<<min(polls, 6), 500*time.Millisecond)
	}
	return pause - c.Jitter(pause/8)
}
