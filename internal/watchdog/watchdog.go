// Package watchdog keeps the clocks of a client's leases: it says when each is
// to be renewed, and when it has run out. One timer serves them all.
package watchdog

import (
	"container/heap"
	"sync"
	"time"
)

// ValidFor is how long a lease of d may be relied on. The margin is for clocks
// that drift, for Redis's rounding to milliseconds, and for a timer that fires late.
func ValidFor(d time.Duration) time.Duration {
	return d - d/100 - min(d/10, 50*time.Millisecond) - 2*time.Millisecond
}

// Covering returns a lease that is valid for at least d.
func Covering(d time.Duration) time.Duration {
	return d + d/98 + min(d/8+time.Millisecond, 51*time.Millisecond) + 3*time.Millisecond
}

// A Ward is what a lease belongs to. Its methods are called with no lock held,
// and must not block.
type Ward interface {
	// Renew starts a renewal, whose success is reported with Lease.Confirm.
	Renew()
	// Expire says that the deadline has passed, or that the watchdog has stopped.
	Expire()
}

// A Watchdog schedules leases.
type Watchdog struct {
	period time.Duration // between renewals

	mu      sync.Mutex
	leases  schedule
	timer   *time.Timer
	alarm   time.Time // when the timer fires; zero if it is not set
	stopped bool
}

// A Lease is the time for which one owner is known to hold a lock.
type Lease struct {
	dog      *Watchdog
	ward     Ward
	deadline time.Time
	renewAt  time.Time // zero if it is not renewed
	index    int       // in the schedule; -1 once it has ended
}

// New returns a Watchdog that renews every third of lease.
func New(lease time.Duration) *Watchdog { return &Watchdog{period: lease / 3} }

// Start watches a lease of d that was asked for at sentAt, filling in l. It
// reports false if the lease is already over or the watchdog has stopped.
func (w *Watchdog) Start(l *Lease, ward Ward, sentAt time.Time, d time.Duration, renew bool) bool {
	now := time.Now()
	w.mu.Lock()
	defer w.mu.Unlock()
	// The lease may have begun as early as the moment the request left, so it is
	// counted from sentAt and not from the reply.
	*l = Lease{dog: w, ward: ward, deadline: sentAt.Add(ValidFor(d)), index: -1}
	if w.stopped || !now.Before(l.deadline) {
		return false
	}
	if renew {
		l.renewAt = sentAt.Add(w.period)
		if d < 3*w.period {
			// A short grant is made whole as soon as the hold looks like lasting.
			l.renewAt = now.Add(min(l.deadline.Sub(now)/3, 50*time.Millisecond))
		}
	}
	heap.Push(&w.leases, l)
	w.arm()
	return true
}

// Confirm records that a request sent at sentAt made the lease at least d. A
// deadline never moves back, and a lease that has run out stays so.
func (l *Lease) Confirm(sentAt time.Time, d time.Duration) {
	l.update(func() {
		if deadline := sentAt.Add(ValidFor(d)); deadline.After(l.deadline) {
			l.deadline = deadline
		}
		if next := sentAt.Add(l.dog.period); !l.renewAt.IsZero() && d >= l.dog.period*3 {
			l.renewAt = next
		}
	})
}

// Renewing turns renewal on or off.
func (l *Lease) Renewing(on bool) {
	l.update(func() {
		if !on {
			l.renewAt = time.Time{}
		} else if l.renewAt.IsZero() {
			l.renewAt = time.Now().Add(min(l.dog.period, time.Until(l.deadline)/3))
		}
	})
}

func (l *Lease) update(change func()) {
	w := l.dog
	w.mu.Lock()
	defer w.mu.Unlock()
	if l.index >= 0 && time.Until(l.deadline) > 0 {
		change()
		heap.Fix(&w.leases, l.index)
		w.arm()
	}
}

// Deadline is when the lease ends unless it is confirmed again.
func (l *Lease) Deadline() time.Time {
	l.dog.mu.Lock()
	defer l.dog.mu.Unlock()
	return l.deadline
}

// Expired reads the clock. Once it has reported true it always does.
func (l *Lease) Expired() bool {
	l.dog.mu.Lock()
	defer l.dog.mu.Unlock()
	return time.Until(l.deadline) <= 0
}

// End stops watching the lease.
func (l *Lease) End() {
	l.dog.mu.Lock()
	defer l.dog.mu.Unlock()
	if l.index >= 0 {
		heap.Remove(&l.dog.leases, l.index)
	}
}

// Stop expires every lease, and refuses new ones.
func (w *Watchdog) Stop() {
	w.mu.Lock()
	leases := w.leases
	w.leases, w.stopped = nil, true
	for _, l := range leases {
		l.index = -1
	}
	if w.timer != nil {
		w.timer.Stop()
	}
	w.mu.Unlock()
	for _, l := range leases {
		l.ward.Expire()
	}
}

// arm only ever brings the timer forward, so that locking and unlocking in a
// loop do not touch it.
func (w *Watchdog) arm() {
	if len(w.leases) == 0 {
		return
	}
	due := w.leases[0].due()
	if !w.alarm.IsZero() && !due.Before(w.alarm) {
		return
	}
	if w.alarm = due; w.timer == nil {
		w.timer = time.AfterFunc(time.Until(due), w.fire)
	} else {
		w.timer.Reset(time.Until(due))
	}
}

func (w *Watchdog) fire() {
	for act := w.next(); act != nil; act = w.next() {
		act()
	}
}

// next returns what is due now. If nothing is, it sets the timer.
func (w *Watchdog) next() func() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.leases) > 0 {
		l, now := w.leases[0], time.Now()
		left := l.deadline.Sub(now)
		if left <= 0 {
			heap.Pop(&w.leases)
			return l.ward.Expire
		}
		// Renewals that are nearly due go too, so that they share a batch.
		retry := min(w.period/4, max(left/4, time.Millisecond))
		if !l.renewAt.IsZero() && l.renewAt.Sub(now) <= retry/16 {
			// The next attempt does not wait for this one, which may hang.
			l.renewAt = now.Add(retry)
			heap.Fix(&w.leases, 0)
			return l.ward.Renew
		}
	}
	w.alarm = time.Time{}
	w.arm()
	return nil
}
