package redlatch

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/redlatch/redlatch/internal/protocol"
	"github.com/redlatch/redlatch/internal/turnstile"
	"github.com/redlatch/redlatch/internal/watchdog"
)

// A lockID tells locks apart within a process.
type lockID struct {
	client *Client
	key    string
}

func (l *lock) id() lockID { return lockID{l.client, l.target.Key} }

func (t *tenure) id() lockID { return lockID{t.client, t.claim.Key} }

// on returns h, or its member, if that is a hold on the given lock.
func (h *Hold) on(id lockID) *Hold {
	if h.tenure != nil && h.tenure.id() == id {
		return h
	}
	return h.byName[id]
}

// shares reports whether h, or a member of it, is a hold of t.
func (h *Hold) shares(t *tenure) bool {
	m := h.on(t.id())
	return m != nil && m.tenure == t
}

// downgrades reports whether h is a read directly inside a write.
func (h *Hold) downgrades() bool { return h.parent != nil && h.parent.mode != h.mode }

// enclosing yields the holds on l that ctx descends from, innermost first, each
// with its loss if it is lost. It leaves out those that were released.
func (l *lock) enclosing(ctx context.Context) iter.Seq2[*Hold, error] {
	return func(yield func(*Hold, error) bool) {
		for h, _ := HoldFrom(ctx); h != nil; h = h.outer {
			m := h.on(l.id())
			if m == nil {
				continue
			}
			if err := m.Err(); !errors.Is(err, ErrNotHeld) && !yield(m, err) {
				return
			}
		}
	}
}

// reenter returns neither a hold nor an error if the request is a new contender.
func (r *request) reenter(ctx context.Context) (*Hold, error) {
	permits := r.target.Permits
	for parent, lost := range r.enclosing(ctx) {
		if lost != nil {
			return nil, lost
		}
		if err := r.mayNest(parent); err != nil {
			return nil, err
		}
		if r.target.Mode == protocol.Semaphore {
			if permits += parent.tenure.claim.Permits; permits > r.target.Limit {
				return nil, failure(r.name, ErrDeadlock, "with those it holds, the caller would need %d of %d permits", permits, r.target.Limit)
			}
		} else if h, err := r.nest(ctx, parent); h != nil || err != nil {
			return h, err
		}
	}
	return nil, nil
}

func (r *request) mayNest(parent *Hold) error {
	mode := r.target.Mode
	switch {
	case r.noReentry:
		return failure(r.name, ErrDeadlock, "the caller holds it already, and re-entry is off")
	case mode == protocol.Write && parent.mode == protocol.Read:
		return failure(r.name, ErrDeadlock, "cannot write inside a read: unlock the read first")
	case mode != parent.mode && (mode != protocol.Read || parent.mode != protocol.Write):
		return failure(r.name, ErrDeadlock, "the caller holds it as a %s lock, and asks for it as a %s lock", parent.mode, mode)
	case r.fenced && parent.tenure.token == 0:
		return failure(r.name, ErrInvalid, "cannot be Fenced inside a hold that is not")
	}
	return nil
}

// nest makes a hold inside parent. It returns nothing if parent is released first.
func (r *request) nest(ctx context.Context, parent *Hold) (*Hold, error) {
	limit := r.timeLimit()
	turn := parent.turns.Ask(r.target.Mode == protocol.Read)
	err := r.awaitTurn(ctx, parent, turn, limit)
	var h *Hold
	if err == nil {
		h = parent.admit(ctx, r, turn)
	}
	if h == nil {
		turn.End()
		if lost := parent.Err(); errors.Is(lost, ErrLost) {
			return nil, lost
		}
		return nil, err
	}
	if err := r.record(ctx, h, limit); err != nil {
		_ = h.unlock(false)
		return nil, err
	}
	return h, nil
}

func (r *request) awaitTurn(ctx context.Context, parent *Hold, turn *turnstile.Turn, limit <-chan time.Time) error {
	select {
	case <-turn.Ready:
		return r.client.usable(ctx, r.name)
	default:
	}
	if !r.once {
		r.reportWait(ctx, parent.Owner())
		select {
		case <-turn.Ready:
			return r.client.usable(ctx, r.name)
		case <-parent.done:
			return nil
		case <-ctx.Done():
			return r.client.stopped(ctx, r.name, r.siblingInside())
		case <-limit:
		}
	}
	return r.siblingInside()
}

func (r *request) siblingInside() error {
	return failure(r.name, ErrBusy, "another goroutine under the same hold is inside")
}

// admit adds a nested hold to the tenure, unless h has ended.
func (h *Hold) admit(ctx context.Context, r *request, turn *turnstile.Turn) *Hold {
	t := h.tenure
	t.mu.Lock()
	defer t.mu.Unlock()
	// Unlock closes done before it leaves the tenure, so if done is still open
	// here, it will find the new hold there and keep the lock.
	select {
	case <-h.done:
		return nil
	default:
	}
	child := t.newHold(ctx, r, h)
	child.turn = turn
	h.open++
	t.holds = append(t.holds, child)
	if r.lease == 0 {
		t.lease.Renewing(true)
	}
	return child
}

// record tells Redis of a nested hold, which also proves that the lock is still there.
func (r *request) record(ctx context.Context, h *Hold, limit <-chan time.Time) error {
	t := h.tenure
	reply := noAnswer
	var replies <-chan protocol.Reply
	var retry <-chan time.Time
	for failures := 0; ; {
		if replies == nil && retry == nil {
			replies = t.alter(r.nestedSpan(t), r.minHold, 0)
		}
		var err error
		select {
		case <-retry:
			retry = nil
			continue
		case reply = <-replies:
			if reply.Outcome != protocol.OK {
				err = refusal(r.name, reply)
			}
		case <-limit:
			err = refusal(r.name, reply)
		case <-ctx.Done():
			err = r.client.stopped(ctx, r.name, refusal(r.name, reply))
		case <-h.done:
		}
		if lost := h.Err(); lost != nil {
			return lost
		}
		if !r.goesOn(err) {
			return err
		}
		r.client.noteTrouble(err)
		replies, retry = nil, time.After(pollPause(false, failures))
		failures++
	}
}

// nestedSpan is the lease that a nested hold asks for.
func (r *request) nestedSpan(t *tenure) time.Duration {
	if r.lease > 0 && t.terms.maxHold > 0 {
		return min(r.lease, watchdog.Covering(max(time.Until(t.grantedAt.Add(t.terms.maxHold)), 0)))
	} else if r.lease > 0 {
		return r.lease
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.watchdogSpan(t.renewUntil())
}

// finish gives up a nested hold's turn once it and all inside it are unlocked.
func (h *Hold) finish() {
	h.tenure.mu.Lock()
	defer h.tenure.mu.Unlock()
	for ; h.parent != nil; h = h.parent {
		if h.open--; h.open > 0 {
			return
		}
		h.turn.End()
	}
}
