package redlatch

import (
	"context"
	"errors"
	"iter"

	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/driver"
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
	if len(value) > maxValue {
		return nil, failure(r.name, ErrInvalid, "a value may have %d bytes, not %d", maxValue, len(value))
	}
	h, err := r.campaign(ctx, value)
	for r.goesOn(err) {
		h, err = r.campaign(ctx, value)
	}
	if h, err = r.conclude(ctx, h, err); err != nil {
		return nil, err
	}
	return &Term{h}, nil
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
		h, err = r.resume(ctx, t, r.client.owners.NextLeader(t.Token, value))
		r.obstacle = rival
	} else {
		won.state.discard()
	}
	if errors.Is(err, ErrLost) || errors.Is(err, ErrNotHeld) {
		err = errorOf(r.name, core.Failure{Reason: core.TooLate})
	}
	return h, err
}

// Run calls fn whenever the caller leads, with the term's context. After a loss
// it waits for fn to return, and campaigns again. It resigns and returns when fn
// returns while still leading, with fn's error, or when a campaign fails for good.
func (e *Election) Run(ctx context.Context, value string, fn func(context.Context, *Term) error) error {
	if fn == nil {
		return invalid("Run needs a function")
	}
	for {
		term, err := e.Campaign(ctx, value)
		if errors.Is(err, ErrNotReplicated) && !driver.Permanent(err) {
			continue
		} else if err != nil {
			return err
		}
		var lost bool
		err = term.hold.run(func(ctx context.Context) error {
			defer func() { lost = errors.Is(term.Err(), ErrLost) }()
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

// Follow yields who leads now, and then each change; a very short term may be
// missed. It waits through an outage. It ends by yielding an error, when ctx
// ends or waiting cannot help.
func (e *Election) Follow(ctx context.Context) iter.Seq2[Leader, error] {
	return func(yield func(Leader, error) bool) {
		l, last := &e.lock, int64(-1)
		err := l.client.watch(ctx, l.name, func() (s sighting, done bool) {
			status, key, err := l.client.inspect(ctx, l.name)
			if outage(err) || err != nil && ctx.Err() != nil {
				return sighting{trouble: err}, false
			}
			leader := leaderOf(status)
			s.topic = store.Topic{Key: l.target.Key, SeenKey: key, Mode: store.Mutex}
			if s.changed = err != nil || leader.Token != last; !s.changed {
				return s, false
			}
			last = leader.Token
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

// Resign ends the term and lets the next candidate in, as [Hold.Unlock] does.
func (t *Term) Resign() error { return t.held().Unlock() }
