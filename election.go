package redlatch

import (
	"cmp"
	"context"
	"errors"
	"iter"

	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/store"
	redisstore "github.com/redlatch/redlatch/internal/store/redis"
)

const maxValue = 4096

// An Election chooses one leader among processes. It is a fenced mutex whose
// holder shows a value, such as its address.
type Election struct{ lock lock }

// A Term is one process's time as the leader.
type Term struct{ hold *Hold }

// Leader says who leads.
type Leader struct {
	Elected bool // false while nobody does; the rest is then zero
	Value   string
	Token   int64
	Holder  Holder
}

// Election names an election. The options apply to each campaign. It does no
// I/O; a bad name or option fails each call.
func (c *Client) Election(name string, opts ...Option) *Election {
	e := &Election{c.newLock(name, store.Mutex, opts)}
	e.lock.opts.terms.Fenced, e.lock.opts.noReentry = true, true
	return e
}

// Campaign waits until the caller leads or ctx ends. Others see value, of up to
// 4 KiB, for as long as the term lasts.
func (e *Election) Campaign(ctx context.Context, value string) (*Term, error) {
	r, err := e.lock.request(false, nil)
	if err != nil {
		return nil, err
	}
	if err := checkValue(r.name, value); err != nil {
		return nil, err
	}
	h, err := r.traced(ctx, func(ctx context.Context) (*Hold, error) {
		for {
			if h, err := r.campaign(ctx, value); !r.goesOn(err) {
				return h, err
			}
		}
	})
	if h, err = r.conclude(ctx, h, err); err != nil {
		return nil, err
	}
	return &Term{h}, nil
}

func checkValue(name, value string) error {
	if len(value) > maxValue {
		return failure(name, ErrInvalid, "a value may have %d bytes, not %d", maxValue, len(value))
	}
	return nil
}

// campaign takes the lock and then its own place, under an owner that shows the
// token and the value. So those come and go with the lock, and need no key.
func (r *request) campaign(ctx context.Context, value string) (*Hold, error) {
	won, err := r.acquire(ctx)
	if err != nil {
		return nil, err
	}
	var h *Hold
	t, err := won.state.transfer(context.Background(), true)
	if err == nil {
		// Nobody is in the way of the swap, so a Wait that ends during it is not ErrBusy.
		rival := r.obstacle
		r.obstacle = core.Failure{}
		h, err = r.resume(ctx, t, r.client.owners.Next(store.Traits{Renewal: r.client.watchdogLease, Token: t.Token, Value: value}))
		r.obstacle = rival
	} else {
		won.state.discard()
	}
	if is(err, ErrLost) || is(err, ErrNotHeld) {
		err = errorOf(r.name, core.Failure{Reason: core.TooLate})
	}
	return h, err
}

// Run calls fn whenever the caller leads, with the term's context. After a loss or a revocation
// it waits for fn to return, and campaigns again. It resigns and returns when fn
// returns while still leading, with fn's error, or when a campaign fails for good.
func (e *Election) Run(ctx context.Context, value string, fn func(context.Context, *Term) error) error {
	if fn == nil {
		return invalid("Run needs a function")
	}
	for {
		term, err := e.Campaign(ctx, value)
		if err != nil {
			return err
		}
		var lost bool
		err = term.hold.run(func(ctx context.Context) error {
			defer func() { lost = errors.Is(term.Err(), ErrLost) || term.hold.state.isRevoked() }()
			return fn(ctx, term)
		})
		if !lost {
			return err
		}
	}
}

// Leader returns who leads now.
func (e *Election) Leader(ctx context.Context) (Leader, error) {
	status, err := e.lock.client.Inspect(ctx, e.lock.name)
	return leaderOf(status), err
}

func leaderOf(status Status) Leader {
	for _, h := range status.Holders {
		if info := redisstore.ParseOwner(h.Owner); info.Token > 0 {
			return Leader{Elected: true, Value: info.Value, Token: info.Token, Holder: h}
		}
	}
	return Leader{}
}

// Follow yields who leads now, and then each change of leader or value; a very short term may be
// missed. It waits through an outage. It ends by yielding an error, when ctx
// ends or waiting cannot help.
func (e *Election) Follow(ctx context.Context) iter.Seq2[Leader, error] {
	return func(yield func(Leader, error) bool) {
		l, last := &e.lock, Leader{Token: -1}
		err := l.client.watch(ctx, l.name, func() (s sighting, done bool) {
			status, key, err := l.client.inspect(ctx, l.name)
			if outage(err) || err != nil && ctx.Err() != nil {
				return sighting{trouble: err}, false
			}
			leader := leaderOf(status)
			s.topic = store.Topic{Key: l.target.Key, SeenKey: key, Mode: store.Mutex}
			if s.changed = err != nil || leader.Token != last.Token || leader.Value != last.Value; !s.changed {
				return s, false
			}
			last = leader
			return s, !yield(leader, err) || err != nil
		})
		if err != nil {
			yield(Leader{}, err)
		}
	}
}

// held returns the term's hold, which is nil for the nil Term of a failed campaign.
func (t *Term) held() *Hold {
	if t == nil {
		return nil
	}
	return t.hold
}

// Context returns the context to lead under. It ends on Resign, on loss with a
// cause that matches [ErrLost], and when the context given to Campaign ends.
func (t *Term) Context() context.Context { return t.held().Context() }

// Token returns the term's fencing token, higher than that of every earlier term.
func (t *Term) Token() int64 { return t.held().Token() }

// Done is closed when the term ends.
func (t *Term) Done() <-chan struct{} { return t.held().Done() }

// Err is nil during the term, and then matches [ErrLost] or [ErrNotHeld].
func (t *Term) Err() error { return t.held().Err() }

// SetValue changes what others see of the leader, which keeps its term and its token. After an
// error from Redis they may see either value, until a renewal sets the new one.
func (t *Term) SetValue(ctx context.Context, value string) error {
	h := t.held()
	if err := h.Err(); err != nil {
		return err
	}
	s := h.state
	err := cmp.Or(checkValue(s.name(), value), s.client.usable(ctx, s.name()))
	if err == nil {
		call := s.client.engine.NewCall()
		err = s.await(ctx, call, core.Show{Waiter: &call.Waiter, Hold: &s.core, Value: value})
	}
	return cmp.Or(h.Err(), err)
}

// Resign ends the term and lets the next candidate in, as [Hold.Unlock] does.
func (t *Term) Resign() error { return t.held().Unlock() }
