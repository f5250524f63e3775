package redlatch

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/redlatch/redlatch/internal/store"
	redisstore "github.com/redlatch/redlatch/internal/store/redis"
)

// This file has what can be done to other callers' holds.

const (
	maxReason = 1024
	// recordPatience is how long a remedy waits for its entries to be in the history.
	recordPatience = time.Second
)

// Revoke asks a lock's holders to stop, and takes nothing. Their contexts end with a cause that
// matches [ErrRevoked] and gives the reason, of up to 1 KiB. The lock stays theirs, and is renewed,
// until they unlock. They hear within about a second where pub/sub works, and otherwise at their
// next renewal.
//
// It returns those whom it asked. That leaves out holders who cannot hear: Redisson's, an earlier
// release's, and a lock that [MinHold] keeps after its Unlock.
func (c *Client) Revoke(ctx context.Context, name, reason string) ([]Holder, error) {
	if err := checkReason(name, reason); err != nil {
		return nil, err
	}
	status, err := c.Inspect(ctx, name)
	if err != nil {
		return nil, err
	}
	status.Holders = slices.DeleteFunc(status.Holders, func(h Holder) bool { return h.State == "" || h.State == StateKept })
	return c.remedy(ctx, RecordRevoke, status, reason, func(h Holder, done func(store.Result)) {
		c.store.Revoke(c.prefix+name, store.Holder{Owner: h.Owner, Age: h.age()}, reason, done)
	})
}

func checkReason(name, reason string) error {
	if len(reason) > maxReason {
		return failure(name, ErrInvalid, "a reason may have %d bytes, not %d", maxReason, len(reason))
	}
	return nil
}

// ForceUnlock takes a lock from whoever holds it, wakes its waiters, and reports
// whether anybody held it. A holder hears as it does of [Client.Revoke], which is the safer
// remedy: until the holder has stopped, the lock has two. A key that is not a hash lock is
// left alone, with [ErrWrongKind].
func (c *Client) ForceUnlock(ctx context.Context, name string) (bool, error) {
	status, err := c.Inspect(ctx, name)
	if err != nil {
		return false, err
	}
	broken, err := c.Break(ctx, status)
	return len(broken) > 0, err
}

// Break is ForceUnlock for just the holders in s, so that one who took the lock
// after s was read is left alone. It returns those that it removed.
func (c *Client) Break(ctx context.Context, s Status) ([]Holder, error) {
	return c.BreakWithReason(ctx, s, "")
}

// BreakWithReason is Break with a reason, of up to 1 KiB, for [Client.History].
func (c *Client) BreakWithReason(ctx context.Context, s Status, reason string) ([]Holder, error) {
	key, err := c.key(s.Name)
	if err = cmp.Or(err, checkReason(s.Name, reason), c.usable(ctx, s.Name)); err != nil {
		return nil, err
	}
	if s.Kind == KindPlain {
		return nil, failure(s.Name, ErrWrongKind, "the key is a string, which may or may not be a lock: delete it yourself if it is")
	}
	for _, h := range s.Holders {
		if !redisstore.IsOwner(h.Owner) {
			return nil, failure(s.Name, ErrInvalid, "%.100q is not the owner of a holder, as Inspect gives them", h.Owner)
		}
	}
	return c.remedy(ctx, RecordBreak, s, reason, func(h Holder, done func(store.Result)) { c.store.Break(key, h.Owner, done) })
}

// remedy sends a request about each holder in s, all at once, and returns those that were still there.
func (c *Client) remedy(ctx context.Context, kind RecordType, s Status, reason string, send func(Holder, func(store.Result))) (found []Holder, err error) {
	replies, sent := make([]<-chan store.Result, len(s.Holders)), time.Now()
	for i, h := range s.Holders {
		replies[i] = start(func(done func(store.Result)) {
			send(h, func(r store.Result) {
				// This is recorded even if the caller has given up by now.
				if r.MayHaveApplied() {
					c.record(Record{Time: sent, Type: kind, Name: s.Name, Kind: s.Kind, Holder: h, Held: h.age(), Reason: reason})
				}
				done(r)
			})
		})
	}
	for i, h := range s.Holders {
		if r, failed := receive(ctx, c, s.Name, replies[i]); r.MayHaveApplied() {
			found = append(found, h)
		} else if !is(failed, ErrNotHeld) {
			err = failed
		}
	}
	// The caller may look at the history, or exit, next.
	for began := time.Now(); len(found) > 0 && c.recording() && ctx.Err() == nil && time.Since(began) < recordPatience; {
		time.Sleep(time.Millisecond)
	}
	return found, err
}
