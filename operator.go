package redlatch

import (
	"cmp"
	"context"
	"slices"

	"github.com/redlatch/redlatch/internal/client"
	"github.com/redlatch/redlatch/internal/fault"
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
// It returns those whom it asked. That leaves out holders who cannot hear: those whose [Holder.State]
// is not known, as Redisson's is not, and a lock that [MinHold] keeps after its Unlock.
func (c *Client) Revoke(ctx context.Context, name, reason string) ([]Holder, error) {
	if err := checkReason(name, reason); err != nil {
		return nil, err
	}
	status, err := c.Inspect(ctx, name)
	if err != nil {
		return nil, err
	}
	status.Holders = slices.DeleteFunc(status.Holders, func(h Holder) bool { return h.State == "" || h.State == StateKept })
	return c.remedy(ctx, status, client.Remedy{Revokes: true, Reason: reason})
}

func checkReason(name, reason string) error {
	if len(reason) > maxReason {
		return invalidFor(name, "a reason may have %d bytes, not %d", maxReason, len(reason))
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
	_, err := c.key(s.Name)
	if err := cmp.Or(err, checkReason(s.Name, reason)); err != nil {
		return nil, err
	}
	if s.Kind == KindPlain {
		return nil, export(fault.New(s.Name, ErrWrongKind, "the key is a string, which may or may not be a lock: delete it yourself if it is"))
	}
	for _, h := range s.Holders {
		if !redisstore.IsOwner(h.Owner) {
			return nil, invalidFor(s.Name, "%.100q is not the owner of a holder, as Inspect gives them", h.Owner)
		}
	}
	return c.remedy(ctx, s, client.Remedy{Reason: reason})
}

// remedy applies r to the holders in s, and returns those that were still there.
func (c *Client) remedy(ctx context.Context, s Status, r client.Remedy) (found []Holder, err error) {
	r.Key, r.Kind = c.client.Prefix+s.Name, string(s.Kind)
	for _, h := range s.Holders {
		r.Holders = append(r.Holders, store.Holder{Owner: h.Owner, Label: h.Label, Age: h.age()})
	}
	indexes, err := c.client.Apply(ctx, r)
	for _, i := range indexes {
		found = append(found, s.Holders[i])
	}
	return found, export(err)
}
