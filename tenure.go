package redlatch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/redlatch/redlatch/internal/protocol"
	"github.com/redlatch/redlatch/internal/transport"
	"github.com/redlatch/redlatch/internal/watchdog"
)

// handOverWindow is how long after a grant the lock may pass from goroutine to
// goroutine in memory, before other clients get their turn.
const handOverWindow = 2 * time.Millisecond

var errGone = errors.New("Redis no longer has it: it was deleted, evicted or lost in a failover") //nolint:staticcheck // A name.

// A tenure is one owner's time as a holder in Redis. A hold and those nested in
// it share one, and so do holds that pass the lock on in memory.
type tenure struct {
	client    *Client
	name      string
	claim     *protocol.Claim
	terms     terms // of the outermost hold
	token     int64
	grantedAt time.Time
	lease     watchdog.Lease

	mu        sync.Mutex
	holds     []*Hold // not yet unlocked
	keepUntil time.Time
	heir      string // the owner that a transfer has, or may have, passed the lock to
	altered   bool   // it is no longer as it was granted, so it cannot be passed on
	ended     bool   // released or transferred
	lost      error  // matches ErrLost
	trouble   error  // why the last renewal failed
}

// newTenure returns nil if the lease, asked for at sentAt, is already over.
func (c *Client) newTenure(name string, claim *protocol.Claim, terms terms, sentAt time.Time, lease time.Duration, token int64) *tenure {
	t := &tenure{client: c, name: name, claim: claim, terms: terms, token: token, grantedAt: time.Now()}
	if !c.watchdog.Start(&t.lease, t, sentAt, lease, terms.lease == 0) {
		return nil
	}
	return t
}

// open returns the tenure's outermost hold. If the tenure has been lost on the
// way, it releases it and returns nil.
func (t *tenure) open(ctx context.Context, r *request) *Hold {
	h := t.newHold(ctx, r, nil)
	t.mu.Lock()
	live := t.lost == nil && !t.lease.Expired()
	if live {
		t.holds = append(t.holds, h)
	}
	t.mu.Unlock()
	if !live {
		h.end(released{h})
		_ = t.pass(false)
		return nil
	}
	return h
}

// pass gives a tenure that has no holds to the next goroutine in line, or back
// to Redis. With wait, it returns what Redis said.
func (t *tenure) pass(wait bool) error {
	now := time.Now()
	t.mu.Lock()
	plain := t.terms == terms{} && t.token == 0 && t.claim.Mode.Exclusive() && !t.altered && t.lost == nil
	t.mu.Unlock()
	if plain && now.Sub(t.grantedAt) < handOverWindow && t.client.lines.Give(lineKey{Lock: t.claim.Lock}, gift{tenure: t}) {
		return nil
	}

	t.mu.Lock()
	t.ended = true
	op := protocol.Op{Verb: protocol.Release, Claim: t.claim, From: t.heir, Patience: patience}
	if t.keepUntil.After(now) {
		op.Lease = t.keepUntil.Sub(now)
	}
	t.mu.Unlock()
	t.lease.End()
	// A renewal may have got through without its reply.
	op.Until = latest(t.lease.Deadline(), now.Add(t.client.watchdogLease))
	if !wait {
		t.client.store.Do(op, nil)
		return nil
	}

	r := <-t.client.start(op)
	if r.Heard && t.client.quorum {
		t.client.yielded.Store(&yield{key: t.claim.Key, at: time.Now(), took: time.Since(now)})
	}
	switch {
	case r.Outcome == protocol.OK, r.Outcome == protocol.NotHeld && r.Repeated:
		return nil
	case r.Outcome != protocol.NotHeld:
		t.client.transport.Logger.Warn("redlatch: release failed; trying on until the lease ends", "lock", t.name, "cause", r.Err)
		return refusal(t.name, r)
	case t.lease.Expired():
		return nil // it ran out while the release was on its way
	}
	return t.lossError(gone(r))
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func gone(r protocol.Reply) error {
	if r.Err != nil {
		return fmt.Errorf("%w (%v)", errGone, r.Err) //nolint:errorlint // A node's failure is not the cause.
	}
	return errGone
}

// renew tells Redis the hold counts, makes the lease at least d and the key's
// life at least keep, and then calls done.
func (t *tenure) renew(d, keep time.Duration, flags protocol.Flags, done func(protocol.Reply)) {
	sentAt := time.Now()
	op := protocol.Op{Verb: protocol.Renew, Claim: t.claim, Flags: flags, Lease: max(d, keep)}
	t.mu.Lock()
	op.Count, op.Reads = t.counts(sentAt)
	op.From = t.heir
	t.mu.Unlock()
	t.client.store.Do(op, func(r protocol.Reply) {
		if r.Outcome == protocol.NotHeld && op.From == "" && t.transferring() {
			t.renew(d, keep, flags, done) // A transfer may have overtaken it.
			return
		}
		if r.Outcome == protocol.NotHeld {
			t.lose(gone(r))
		} else {
			if r.Outcome == protocol.OK && d > 0 {
				t.lease.Confirm(sentAt, d)
			}
			t.mu.Lock()
			t.trouble = r.Err
			t.mu.Unlock()
		}
		done(r)
	})
}

func (t *tenure) transferring() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.heir != "" && !t.ended
}

// alter is renew on a hold's behalf.
func (t *tenure) alter(d, keep time.Duration, flags protocol.Flags) <-chan protocol.Reply {
	t.mu.Lock()
	t.altered = true
	t.mu.Unlock()
	replies := make(chan protocol.Reply, 1)
	t.renew(d, keep, flags, func(r protocol.Reply) {
		if replies <- r; d == 0 && r.Outcome == protocol.Failed && !transport.Permanent(r.Err) {
			time.AfterFunc(time.Second, t.recount)
		}
	})
	return replies
}

// recount repeats an inner Unlock that failed. A fixed lease has no renewal to
// do it, and a write that was given up would go on shutting out readers.
func (t *tenure) recount() {
	t.mu.Lock()
	live := !t.ended && t.lost == nil
	t.mu.Unlock()
	if live {
		t.alter(0, 0, 0)
	}
}

// counts returns the holds in the tenure's own mode, and the reads inside a write.
func (t *tenure) counts(now time.Time) (count, reads int) {
	for _, h := range t.holds {
		if h.mode == t.claim.Mode {
			count++
		} else {
			reads++
		}
	}
	if count == 0 && (reads == 0 || t.keepUntil.After(now)) {
		count = 1 // between two holds, or kept by MinHold: not a downgrade
	}
	return count, reads
}

// renewUntil is when the watchdog may stop: never before the outermost hold's
// time, nor after its MaxHold, and otherwise when no live hold needs it.
func (t *tenure) renewUntil() time.Time {
	until := t.terms.renewUntil(t.grantedAt)
	if until.IsZero() {
		for _, h := range t.holds {
			until = latest(until, h.renewUntil)
		}
		if limit := t.grantedAt.Add(t.terms.maxHold); t.terms.maxHold > 0 && until.After(limit) {
			return limit
		}
	}
	return until
}

// watchdogSpan is the lease that the watchdog would ask for now.
func (t *tenure) watchdogSpan(until time.Time) time.Duration {
	return min(t.client.watchdogLease, watchdog.Covering(min(max(time.Until(until), 0), maxLease)))
}

// Renew implements watchdog.Ward.
func (t *tenure) Renew() {
	t.mu.Lock()
	until := t.renewUntil()
	needed := t.lease.Deadline().Before(until)
	if !needed {
		t.lease.Renewing(false)
	}
	t.mu.Unlock()
	if !needed {
		return
	}
	began := time.Now()
	t.renew(t.watchdogSpan(until), 0, 0, func(r protocol.Reply) { t.reportRenewal(r, began) })
}

// Expire implements watchdog.Ward.
func (t *tenure) Expire() {
	t.mu.Lock()
	trouble := t.trouble
	meant := !t.lease.Deadline().Before(t.renewUntil())
	t.mu.Unlock()
	switch {
	case t.client.isClosed():
		t.lose(ErrClosed)
	case meant && t.terms.lease == 0:
		t.lose(fmt.Errorf("MaxHold(%v) is over", t.terms.maxHold))
	case meant:
		t.lose(errors.New("its lease ran out"))
	case trouble != nil:
		t.lose(fmt.Errorf("its lease ran out while renewals failed: %v", trouble)) //nolint:errorlint // Only the loss is to match.
	default:
		t.lose(fmt.Errorf("its lease ran out before a renewal was confirmed: %v", t.client.unanswered().Err)) //nolint:errorlint // Likewise.
	}
}

func (t *tenure) lossError(cause error) error { return failure(t.name, ErrLost, "lost: %w", cause) }

// lose ends every hold. It leaves the key alone, since work may still be running.
func (t *tenure) lose(cause error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.lost != nil || t.ended {
		return
	}
	t.lost = t.lossError(cause)
	t.lease.End()
	for _, h := range t.holds {
		h.lose(t.lost)
	}
}

// remove takes h out of the tenure, and reports whether it was the last.
func (t *tenure) remove(h *Hold) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.holds = slices.DeleteFunc(t.holds, func(other *Hold) bool { return other == h })
	return len(t.holds) == 0
}
