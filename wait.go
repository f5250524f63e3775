package redlatch

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/redlatch/redlatch/internal/protocol"
	"github.com/redlatch/redlatch/internal/transport"
	"github.com/redlatch/redlatch/internal/turnstile"
)

// Goroutines that want the same lock on the same terms stand in one line, whose
// head keeps one bid going in Redis for all of them.
type (
	lineKey struct {
		protocol.Lock
		terms
	}
	line  = turnstile.Line[lineKey, bid, gift]
	place = turnstile.Waiter[lineKey, bid, gift]
)

// A gift ends a wait in line.
type gift struct {
	tenure *tenure // the lock itself, from a holder in this process
	pass   bool    // leave to join the reader at the head, who has just got in
}

// contend gets the lock from Redis or from a local holder. It may return
// neither a tenure nor an error, and is then to be called again.
func (r *request) contend(ctx context.Context) (*tenure, error) {
	if r.once || r.fair {
		return r.alone(ctx, r.ownBid(r.once))
	}
	key := lineKey{r.target, r.terms}
	// Shared holds do not stand in line while nobody is refused.
	if !r.target.Mode.Exclusive() && !r.client.lines.Occupied(key) {
		if t, err := r.alone(ctx, r.ownBid(true)); !r.goesOn(err) {
			return t, err
		}
	}

	w := r.client.lines.Join(key, func(l *line) { r.prepareBid(l, false) })
	t, err := r.await(ctx, w)
	if t != nil && r.target.Mode == protocol.Read {
		w.GiveBehind(gift{pass: true})
	}
	given, last := w.Leave(t != nil || err != nil)
	if last {
		w.Line.State.close(err == nil)
	}

	switch {
	case t != nil || err != nil:
		if given.tenure != nil {
			_ = given.tenure.pass(false)
		}
		return t, err
	case given.pass:
		r.refused = &taken
		w = r.ownBid(true)
		w.Line.State.op.Flags |= protocol.Cuts
		if t, err = r.alone(ctx, w); !r.goesOn(err) {
			return t, err
		}
	}
	return given.tenure, nil
}

// ownBid returns the place at the head of a line that nobody else can join.
func (r *request) ownBid(once bool) *place {
	w := r.client.lines.Alone()
	r.prepareBid(w.Line, once)
	return w
}

// alone sees through a bid from ownBid.
func (r *request) alone(ctx context.Context, w *place) (*tenure, error) {
	t, err := r.await(ctx, w)
	w.Line.State.close(err == nil)
	return t, err
}

// goesOn reports whether the request waits on after an attempt ended with err.
func (r *request) goesOn(err error) bool {
	return !r.once && (errors.Is(err, ErrBusy) || outage(err)) && (r.limit.IsZero() || time.Until(r.limit) > 0)
}

// outage reports whether err is one that waiting may cure.
func outage(err error) bool { return errors.Is(err, ErrUnavailable) && !transport.Permanent(err) }

// await is the one wait loop. It returns nothing if w gets a gift.
func (r *request) await(ctx context.Context, w *place) (*tenure, error) {
	b, limit := &w.Line.State, r.timeLimit()
	for {
		head, gifted := w.Place()
		if gifted {
			return nil, nil
		} else if head {
			if t, err := b.step(); t != nil || err != nil {
				return t, r.remember(b, err)
			}
		}
		if r.client.observer != nil && !r.waited && !r.once {
			if holder, blocked := b.blocker(); blocked || !head {
				r.reportWait(ctx, holder)
			}
		}
		select {
		case <-w.Wake:
		case <-limit:
			return nil, r.remember(b, refusal(r.name, b.standing()))
		case <-ctx.Done():
			return nil, r.client.stopped(ctx, r.name, refusal(r.name, b.standing()))
		case <-r.client.life.Done():
			return nil, closed(r.name)
		}
	}
}

// remember keeps a refusal for the request's next bid, so that a Wait that ends
// before that one is answered is not taken for an outage. It returns err.
func (r *request) remember(b *bid, err error) error {
	switch r.refused = nil; {
	case errors.Is(err, ErrBusy):
		reply := b.standing()
		r.refused = &reply
	case err == nil && !b.once:
		r.refused = &taken // a campaign, and All, go on after a grant
	}
	return err
}

// timeLimit fires when the request's Wait runs out, which may be never.
func (r *request) timeLimit() <-chan time.Time {
	if r.limit.IsZero() {
		return nil
	}
	return time.After(time.Until(r.limit))
}

// pollPause is how long a waiter sleeps when nothing wakes it. With a live
// subscription that is its heartbeat, and its cover for a lost message.
func pollPause(listening bool, polls int) time.Duration {
	pause := time.Second
	if !listening {
		pause = min(10*time.Millisecond<<min(polls, 6), 500*time.Millisecond)
	}
	return pause - jitter(pause/8)
}

func jitter(upTo time.Duration) time.Duration { return rand.N(upTo + 1) }
