package redlatch

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"strings"

	"github.com/redlatch/redlatch/internal/driver"
	"github.com/redlatch/redlatch/internal/route"
	"github.com/redlatch/redlatch/internal/store"
)

// A ListOption configures [Client.List].
type ListOption func(*listing)

// ListProgress has List call f as it goes, with roughly how many keys it has passed.
func ListProgress(f func(scanned int)) ListOption {
	return func(l *listing) { l.progress = f }
}

type listing struct {
	client   *Client
	pattern  string
	progress func(int)
	onQueue  func(name string, queue any)
	scanned  int
	seen     map[string]bool
}

// List yields the held locks whose names match a Redis glob pattern, in no order.
// An empty pattern matches all. It scans a little at a time, so a lock that comes
// or goes meanwhile may be missed. Strings are left out, since a SET NX PX lock
// cannot be told from other data. An error ends the sequence.
func (c *Client) List(ctx context.Context, pattern string, opts ...ListOption) iter.Seq2[Status, error] {
	return func(yield func(Status, error) bool) {
		l := &listing{client: c, pattern: cmp.Or(pattern, "*"), seen: make(map[string]bool)}
		for _, opt := range opts {
			if opt == nil {
				yield(Status{}, invalid("a ListOption is nil"))
				return
			}
			opt(l)
		}
		// Every lock of a quorum is on at least one node of any majority.
		spare := (len(c.nodes) - 1) / 2
		for _, node := range c.nodes {
			stopped, err := l.node(ctx, node.Router(), yield)
			if errors.Is(err, ErrUnavailable) && !stopped && spare > 0 {
				spare--
			} else if err != nil {
				yield(Status{}, err)
				return
			}
			if stopped {
				return
			}
		}
	}
}

// node lists one deployment. It reports stopped unless the list may go on.
func (l *listing) node(ctx context.Context, router *route.Router, yield func(Status, error) bool) (stopped bool, err error) {
	c := l.client
	if err := c.usable(ctx, l.pattern); err != nil {
		return true, err
	}
	for keys, err := range router.Hashes(ctx, c.prefix, l.pattern) {
		if err != nil {
			return false, cmp.Or(c.usable(ctx, l.pattern), unavailable(l.pattern, err))
		}
		found, err := l.inspect(ctx, keys)
		for _, status := range found {
			if !yield(status, nil) {
				return true, nil
			}
		}
		if err != nil {
			return true, err
		}
		if l.scanned += route.ScanStep; l.progress != nil {
			l.progress(l.scanned)
		}
	}
	return false, nil
}

// inspect returns those of keys that are held locks and are new to the list.
func (l *listing) inspect(ctx context.Context, keys []string) ([]Status, error) {
	c := l.client
	replies := make(map[string]<-chan store.InspectResult)
	for _, key := range keys {
		name := strings.TrimPrefix(key, c.prefix)
		if _, err := c.key(name); err == nil && !l.seen[name] {
			replies[name] = start(func(done func(store.InspectResult)) { c.store.Inspect(key, done) })
		}
	}
	var found []Status
	for name, reply := range replies {
		r, err := receive(ctx, c, name, reply)
		// SCAN also shows keys that an ACL keeps from this user, and names that no lock can have.
		if errors.Is(err, ErrWrongKind) || errors.Is(err, ErrInvalid) || driver.Forbidden(err) {
			continue
		} else if err != nil {
			return found, err
		}
		if status := newStatus(name, r.Status); len(status.Holders) > 0 {
			l.seen[name] = true
			found = append(found, status)
			if l.onQueue != nil {
				l.onQueue(name, r.Queue)
			}
		}
	}
	return found, nil
}
