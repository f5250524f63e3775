package client

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/redlatch/redlatch/internal/driver"
	"github.com/redlatch/redlatch/internal/fault"
	"github.com/redlatch/redlatch/internal/history"
	"github.com/redlatch/redlatch/internal/route"
	"github.com/redlatch/redlatch/internal/store"
	redisstore "github.com/redlatch/redlatch/internal/store/redis"
)

// This file has what can be seen of other callers' holds, and done to them.

// recordPatience is how long a remedy waits for its entries to be in the history.
const recordPatience = time.Second

// A Remedy is a break or a revocation of some of a lock's holders.
type Remedy struct {
	Revokes           bool
	Key, Kind, Reason string
	Holders           []store.Holder
}

// Apply sends a request about each holder, all at once, and returns the indexes of those that were still there.
func (c *Client) Apply(ctx context.Context, r Remedy) (found []int, err error) {
	name, sent := c.Name(r.Key), c.Sched.Time(c.Sched.Now())
	results, err := queryAll(ctx, c, name, len(r.Holders), func(i int, done func(store.Result)) {
		h := r.Holders[i]
		entry := history.Entry{Type: "break", Name: name, Kind: r.Kind, Owner: h.Owner, Label: h.Label, Held: h.Age, Reason: r.Reason}
		answered := func(result store.Result) {
			if result.MayHaveApplied() { // This is recorded even if the caller has given up by now.
				c.record(redisstore.Remedies, entry, sent)
			}
			done(result)
		}
		if r.Revokes {
			entry.Type = "revoke"
			c.store.Revoke(r.Key, h, r.Reason, answered)
		} else {
			c.store.Break(r.Key, h.Owner, answered)
		}
	})
	for i, result := range results {
		if result.MayHaveApplied() {
			found = append(found, i)
		} else if result.Outcome != store.NotHeld {
			err = errorOf(name, result)
		}
	}
	if len(found) > 0 {
		c.awaitRemedies(ctx)
	}
	return found, err
}

// awaitRemedies gives the history a moment to be written, since the caller may look at it, or exit, next.
func (c *Client) awaitRemedies(ctx context.Context) {
	patience, stop := c.timeout(recordPatience)
	defer stop()
	c.awaitHistory(patience, ctx.Done())
}

// History returns what has been recorded about a lock, or about all if name is empty.
func (c *Client) History(ctx context.Context, name string) ([]history.Entry, error) {
	r, err := query(ctx, c, cmp.Or(name, "*"), func(done func(history.Result)) {
		c.Sched.Go(func() { done(history.Read(c.nodes, c.Prefix, name)) })
	})
	return r.Entries, err
}

// A Listing is a search for the held locks whose names match a pattern.
type Listing struct {
	Pattern string
	// Found returns false to end the search. Progress, if set, hears roughly how many keys it has passed.
	Found    func(name string, s store.Status) bool
	Progress func(scanned int)

	scanned int
	seen    map[string]bool
}

// List carries out l.
func (c *Client) List(ctx context.Context, l *Listing) error {
	l.seen = make(map[string]bool)
	// Every lock of a quorum is on at least one node of any majority.
	spare := (len(c.nodes) - 1) / 2
	for _, node := range c.nodes {
		stopped, err := c.listNode(ctx, l, node.Router())
		switch {
		case !stopped && errors.Is(err, fault.ErrUnavailable) && spare > 0:
			spare--
		case stopped || err != nil:
			return err
		}
	}
	return nil
}

// listNode lists one deployment. It reports stopped unless the list may go on.
func (c *Client) listNode(ctx context.Context, l *Listing, router *route.Router) (stopped bool, err error) {
	if err := c.Stopped(ctx, l.Pattern, nil); err != nil {
		return true, err
	}
	for keys, err := range router.Hashes(ctx, c.Prefix, l.Pattern) {
		if err != nil {
			return false, cmp.Or(c.Stopped(ctx, l.Pattern, nil), fault.Unavailable(l.Pattern, err))
		}
		// SCAN also shows names that no lock can have.
		keys = slices.DeleteFunc(keys, func(key string) bool {
			_, err := c.Key(c.Name(key))
			return err != nil || l.seen[key]
		})
		results, err := queryAll(ctx, c, l.Pattern, len(keys), func(i int, done func(store.InspectResult)) { c.store.Inspect(keys[i], done) })
		if err != nil {
			return true, err
		}
		for i, r := range results {
			switch err := errorOf(c.Name(keys[i]), r); {
			case errors.Is(err, fault.ErrWrongKind), errors.Is(err, fault.ErrInvalid), driver.Forbidden(err): // It is not for this user to list.
			case err != nil:
				return true, err
			case len(r.Holders) > 0 && !l.seen[keys[i]]:
				l.seen[keys[i]] = true
				if !l.Found(c.Name(keys[i]), r.Status) {
					return true, nil
				}
			}
		}
		l.scanned += route.ScanStep
		if l.Progress != nil {
			l.Progress(l.scanned)
		}
	}
	return false, nil
}
