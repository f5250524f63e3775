package redlatch

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"time"

	"github.com/redlatch/redlatch/internal/client"
	"github.com/redlatch/redlatch/internal/store"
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
	e.lock.opts = e.lock.opts.with(Fenced(), NoReentry())
	return e
}

// Campaign waits until the caller leads or ctx ends. Others see value, of up to
// 4 KiB, for as long as the term lasts.
func (e *Election) Campaign(ctx context.Context, value string) (*Term, error) {
	r, patience, err := e.lock.request(false, nil)
	err = cmp.Or(err, checkValue(e.lock.name, value))
	if err != nil {
		return nil, err
	}
	result := client.Campaign(ctx, &r, patience, value)
	h, err := newHold(result.Hold, result.Err)
	if err != nil {
		return nil, err
	}
	return &Term{h}, nil
}

func checkValue(name, value string) error {
	if len(value) > maxValue {
		return invalidFor(name, "a value may have %d bytes, not %d", maxValue, len(value))
	}
	return nil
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
			defer func() { lost = errors.Is(term.Err(), ErrLost) || term.hold.hold.Revoked() }()
			return fn(ctx, term)
		})
		if !lost {
			return err
		}
	}
}

// Leader returns who leads now.
func (e *Election) Leader(ctx context.Context) (Leader, error) {
	status, err := e.lock.client.inspect(ctx, e.lock.name)
	return leaderIn(status), err
}

func leaderIn(status store.Status) Leader {
	holder, shown := client.LeaderIn(status)
	if shown.Token == 0 {
		return Leader{}
	}
	return Leader{Elected: true, Value: shown.Value, Token: shown.Token, Holder: holderOf(holder, time.Now().Round(0))}
}

// Follow yields who leads now, and then each change of leader or value; a very short term may be
// missed. It waits through an outage. It ends by yielding an error, when ctx
// ends or waiting cannot help.
func (e *Election) Follow(ctx context.Context) iter.Seq2[Leader, error] {
	return func(yield func(Leader, error) bool) {
		l := &e.lock
		err := l.err
		if err == nil {
			err = export(l.client.client.Follow(ctx, l.target.Key, func(s store.Status) bool { return yield(leaderIn(s), nil) }))
		}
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
	if err := cmp.Or(h.Err(), checkValue(h.Name(), value)); err != nil {
		return err
	}
	return export(h.hold.Show(ctx, value))
}

// Resign ends the term and lets the next candidate in, as [Hold.Unlock] does.
func (t *Term) Resign() error { return t.held().Unlock() }
