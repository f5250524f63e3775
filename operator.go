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

const maxReason = 1024

// Revoke asks a lock's holders to stop, and takes nothing. Their contexts end with a cause that
// matches [ErrRevoked] and gives the reason, of up to 1 KiB. The lock stays theirs, and is renewed,
// until they unlock. They hear within about a second where pub/sub works, and otherwise at their
// next renewal.
//
// It returns those whom it asked. That leaves out holders who cannot hear: Redisson's, an earlier
// release's, and a lock that [MinHold] keeps after its Unlock.
func (c *Client) Revoke(ctx context.Context, name, reason string) ([]Holder, error) {
	if len(reason) > maxReason {
		return nil, failure(name, ErrInvalid, "a reason may have %d bytes, not %d", maxReason, len(reason))
	}
	status, err := c.Inspect(ctx, name)
	if err != nil {
		return nil, err
	}
	holders := slices.DeleteFunc(status.Holders, func(h Holder) bool {
		info := redisstore.ParseOwner(h.Owner)
		return !info.Current || info.Kept
	})
	return c.onHolders(ctx, name, holders, func(h Holder, done func(store.Result)) {
		c.store.Revoke(c.prefix+name, store.Holder{Owner: h.Owner, Age: time.Since(h.Since)}, reason, done)
	})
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
	key, err := c.key(s.Name)
	if err = cmp.Or(err, c.usable(ctx, s.Name)); err != nil {
		return nil, err
	}
	if s.Kind == KindPlain {
		return nil, failure(s.Name, ErrWrongKind, "the key is a string, which may or may not be a lock: delete it yourself if it is")
	}
	return c.onHolders(ctx, s.Name, s.Holders, func(h Holder, done func(store.Result)) { c.store.Break(key, h.Owner, done) })
}

// onHolders sends a request about each holder, all at once, and returns those that were still there.
func (c *Client) onHolders(ctx context.Context, name string, holders []Holder, send func(Holder, func(store.Result))) (found []Holder, err error) {
	replies := make([]<-chan store.Result, len(holders))
	for i, h := range holders {
		replies[i] = start(func(done func(store.Result)) { send(h, done) })
	}
	for i, h := range holders {
		r, failed := receive(ctx, c, name, replies[i])
		if failed == nil || r.Outcome == store.NotHeld && r.Repeated {
			found = append(found, h)
		} else if !is(failed, ErrNotHeld) {
			err = failed
		}
	}
	return found, err
}
