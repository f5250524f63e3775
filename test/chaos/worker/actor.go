//go:build chaos && linux

package main

import (
	"context"
	"errors"
	"log"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/test/chaos/history"
	"github.com/redlatch/redlatch/test/chaos/plan"
)

// A holder counts as not told once it has woken this often after its deadline
// with its context still open. Counting wake-ups and not time keeps a pause or a
// loaded machine from looking like that.
const (
	tick      = 10 * time.Millisecond
	deafTicks = 50
)

// At most one acquisition in so many is of a name that is mostly free. Those would
// outnumber the contended ones by far.
const scatterShare = 10

var pid = int32(os.Getpid())

// An actor is a goroutine that takes one kind of lock over and over.
type actor struct {
	*worker
	*rand.Rand
	kind, name string
	slow       bool
	asked      history.Instant // when its latest call began
}

func (w *worker) cast() []*actor {
	// Several on one name stand in line in memory, and hand over there.
	crowds := map[string]int{"mutex": 3, "scattered": 1, "read": 2, "semaphore": 1, "fenced": 1, "write": 1}
	var actors []*actor
	for _, kind := range w.Topology.Kinds() {
		for i := range 2 + crowds[kind] {
			actors = append(actors, &actor{worker: w, kind: kind, name: plan.Name(kind, i == 0), slow: i == 0})
		}
	}
	if w.Topology != plan.Quorum {
		actors = append(actors, &actor{worker: w, kind: "guest"})
		if deleteLatch != nil {
			actors = append(actors, &actor{worker: w, kind: "keeper"})
		}
		if roles["member"] != nil {
			actors = append(actors, &actor{worker: w, kind: "member"})
		}
	}
	return actors
}

func (a *actor) run() {
	for a.running.Err() == nil && !a.shuttingDown.Load() {
		a.asked = history.Now()
		if a.kind == "scattered" && a.scattered.Load()*scatterShare > int64(a.journal.Len()) {
			time.Sleep(5 * time.Millisecond)
		} else {
			roles[a.kind](a)
		}
		if into := (time.Duration(history.Now()) + a.Phase) % plan.Beat; float64(into) > a.Busy*float64(plan.Beat) {
			time.Sleep(plan.Beat - into)
		}
	}
}

func (a *actor) upTo(d time.Duration) time.Duration { return time.Duration(a.Int64N(int64(d) + 1)) }

func (a *actor) oneIn(n int) bool { return a.IntN(n) == 0 }

// acquire asks for l in one of the ways that a caller can. It returns nil if
// that fails as it may.
func (a *actor) acquire(l redlatch.Locker, opts ...redlatch.Option) *redlatch.Hold {
	ctx, take := context.Background(), l.Lock
	allowed := slices.Clone(impatience)
	switch a.IntN(40) {
	case 0:
		take, allowed = l.TryLock, refusals
	case 1:
		opts, allowed = append(opts, redlatch.Wait(a.upTo(20*time.Millisecond))), refusals
	case 2:
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		defer time.AfterFunc(a.upTo(5*time.Millisecond), cancel).Stop()
		allowed = append(allowed, context.Canceled)
	case 3:
		opts = append(opts, redlatch.Lease(plan.Lease/4+a.upTo(plan.Lease/2)))
	case 4:
		opts = append(opts, redlatch.MaxHold(plan.Lease/4+a.upTo(plan.Lease)))
	case 5:
		if a.slow {
			opts = append(opts, redlatch.MinHold(plan.Lease/4))
		}
	case 6, 7:
		if watchdog != nil {
			opts = append(opts, watchdog(plan.Lease/2+a.upTo(plan.Lease/2)))
		}
	}
	h, err := take(ctx, opts...)
	a.expect(err, allowed...)
	return h
}

var (
	// impatience is how a wait without a limit may fail. Only the released versions give one up.
	impatience = []error{redlatch.ErrNotReplicated}
	refusals   = []error{redlatch.ErrBusy, redlatch.ErrUnavailable, redlatch.ErrNotReplicated}
	// mishaps are how a call on a hold may fail.
	mishaps = []error{redlatch.ErrLost, redlatch.ErrUnavailable, redlatch.ErrNotReplicated, context.Canceled}
)

// expect ends the process unless err is nil or allowed. A script that breaks
// shows as ErrUnavailable, and is never allowed.
func (a *actor) expect(err error, allowed ...error) {
	if a.shuttingDown.Load() && errors.Is(err, redlatch.ErrClosed) {
		return
	}
	matches := func(target error) bool { return errors.Is(err, target) }
	if err != nil && (!slices.ContainsFunc(allowed, matches) || brokenScript(err)) {
		log.Fatalf("%s: unexpected error: %v", a.kind, err)
	}
}

func brokenScript(err error) bool {
	return strings.Contains(err.Error(), "user_script") && !strings.Contains(err.Error(), "the server is full")
}

func (a *actor) unlock(h *redlatch.Hold) { a.expect(h.Unlock(), mishaps...) }

// A stay is a hold and its records in the journal.
type stay struct {
	hold    *redlatch.Hold
	records []*history.Hold
}

// enter records that h holds each of the locks described.
func (a *actor) enter(h *redlatch.Hold, locks ...history.Hold) stay {
	s := stay{hold: h}
	locks[0].Kind = history.NewLabel(a.kind)
	for _, l := range locks {
		l.Asked, l.Start, l.PID = a.asked, history.Now(), pid
		s.records = append(s.records, a.journal.Add(l, history.At(h.ValidUntil())))
	}
	// A role may come back to a hold that has been lost meanwhile, well before its deadline.
	select {
	case <-h.Done():
		s.lose(s.records[0].Start)
	default:
	}
	return s
}

// lose ends the records for good, at the moment when the holder has heard of its loss.
func (s stay) lose(heard history.Instant) {
	for _, r := range s.records {
		r.Lost = true
		r.SetEnd(min(heard, history.At(s.hold.ValidUntil())))
	}
}

func (s stay) lost() bool { return s.records[0].Lost }

// leave ends the records. It comes before whatever frees the lock.
func (s stay) leave() {
	if s.lost() {
		return
	}
	now := history.Now()
	deadline := history.At(s.hold.ValidUntil())
	for _, r := range s.records {
		r.Lost = deadline < now
		if r.Deaf {
			r.SetEnd(now)
		} else {
			r.SetEnd(min(now, deadline))
		}
	}
}

// work stays inside for a while, or until the hold ends.
func (a *actor) work(s stay) {
	switch {
	case s.lost():
	case a.slow:
		a.workFor(s, a.upTo(plan.Lease*3/2))
	case a.oneIn(8):
		a.workFor(s, a.upTo(time.Millisecond))
	default:
		runtime.Gosched()
	}
}

// workFor calls neither Err nor Held, which read the clock and so would cover for a missing timer.
func (a *actor) workFor(s stay, d time.Duration) {
	for end, overdue := time.Now().Add(d), 0; overdue < deafTicks; overdue++ {
		now, deadline := time.Now(), s.hold.ValidUntil()
		for _, r := range s.records {
			r.SetEnd(history.At(deadline))
		}
		pause := tick
		if now.Before(deadline) {
			if overdue, pause = 0, min(20*tick, end.Sub(now), deadline.Sub(now)); pause <= 0 || a.running.Err() != nil {
				return
			}
		}
		select {
		case <-time.After(pause):
		case <-s.hold.Done():
			if s.hold.Context().Err() == nil {
				log.Fatalf("%s: the hold has ended and its context has not", a.kind)
			}
			if errors.Is(s.hold.Err(), redlatch.ErrClosed) {
				log.Fatalf("%s: Shutdown did not wait for running work", a.kind)
			}
			s.lose(history.Now())
			return
		}
	}
	for _, r := range s.records {
		r.Deaf = true
	}
}

// occupy records a hold for as long as it works under it, and leaves it locked.
func (a *actor) occupy(h *redlatch.Hold, locks ...history.Hold) {
	s := a.enter(h, locks...)
	if l := locks[0]; l.Token > 0 && (a.slow || a.oneIn(4)) {
		a.update(l.Lock.String(), l.Token, func() { a.work(s) })
	} else {
		a.work(s)
	}
	s.leave()
}
