package redlatch

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/store"
)

// This file has the calls that act on a ticket's lock without taking it over.

// RenewTicket makes the lease of a ticket's lock at least what [Lease] gives, or else what
// the hold had, from now. The ticket stays good. Other options are ignored.
//
// It is [ErrNotHeld] once the lease has run out or the ticket is spent. If the holder has been
// asked to stop, it renews the lock all the same, and returns [ErrRevoked] with the reason.
func (c *Client) RenewTicket(ctx context.Context, ticket string, opts ...Option) error {
	tk, l, err := c.readTicket(ticket)
	if err != nil {
		return err
	}
	o := applied(opts)
	lease := cmp.Or(o.terms.Lease, millis(tk.LeaseMS), c.watchdogLease)
	switch err := cmp.Or(o.err, checkLease("Lease", lease)); {
	case err != nil:
		return failure(l.name, ErrInvalid, "%w", err)
	case tk.Replicas > c.servers.Replicas && tk.Replicas > 0:
		return failure(l.name, ErrInvalid, "the lock was taken with %d replicas acknowledging, so it must be renewed with as many (WithReplicas)", tk.Replicas)
	case tk.Sum == "":
		return failure(l.name, ErrInvalid, "the ticket is from an earlier release, and can only be resumed or released")
	}
	renewal := store.Renew{Owner: &store.Owner{Lock: l.target, Name: string(tk.Owner)}, Lease: lease, Count: 1}
	sent := time.Now()
	r, err := call(ctx, c, l.name, func(done func(store.RenewResult)) { c.store.Renew(renewal, done) })
	switch {
	case err != nil:
		return err
	case time.Since(sent) >= lease:
		return errorOf(l.name, core.Failure{Reason: core.TooLate})
	case r.Revoked:
		return revoked(l.name, r.Reason)
	}
	return nil
}

// ReleaseTicket frees a ticket's lock, or leaves it to what is left of its [MinHold]. It is
// [ErrNotHeld] if the lease had run out or the ticket is spent.
func (c *Client) ReleaseTicket(ctx context.Context, ticket string) error {
	tk, l, err := c.readTicket(ticket)
	if err != nil {
		return err
	}
	release := store.Release{Owner: &store.Owner{Lock: l.target, Name: string(tk.Owner)}, Held: true, Foreign: true, Recorded: true, Patience: time.Second}
	holder := newHolder(release.Owner.Name)
	if tk.KeepMS > 0 || tk.Recorded || c.history {
		if holder, err = c.holderOf(ctx, l.name, holder.Owner); err != nil {
			return err
		}
		release.Age = holder.age()
		if release.Keep = millis(tk.KeepMS); tk.KeepUntilAgeMS > 0 {
			release.Keep = min(release.Keep, max(millis(tk.KeepUntilAgeMS)-release.Age, 0))
		}
	}
	sent := time.Now()
	r, err := call(ctx, c, l.name, func(done func(store.ReleaseResult)) { c.store.Release(release, done) })
	if r.MayHaveApplied() {
		err = nil
	}
	if err == nil && (tk.Recorded || c.history) {
		c.record(Record{Time: sent, Type: RecordRelease, Name: l.name, Kind: Kind(tk.Mode), Holder: holder, Held: release.Age})
	}
	return err
}

// holderOf returns one holder of a lock, or only what its name tells if it has gone.
func (c *Client) holderOf(ctx context.Context, name, owner string) (Holder, error) {
	status, err := c.Inspect(ctx, name)
	if i := slices.IndexFunc(status.Holders, func(h Holder) bool { return h.Owner == owner }); i >= 0 {
		return status.Holders[i], nil
	}
	return newHolder(owner), err
}

// readTicket returns a ticket and the lock that it is for.
func (c *Client) readTicket(text string) (ticket, *lock, error) {
	tk, err := parseTicket(text)
	if err != nil {
		return tk, nil, invalid("not a ticket: %v", err)
	}
	name, ok := strings.CutPrefix(string(tk.Key), c.prefix)
	if !ok {
		return tk, nil, failure(name, ErrInvalid, "the ticket is from a Client with another prefix")
	}
	// On one node of a quorum the lock could be kept while the others let a second holder in.
	if nodes := max(tk.Nodes, 1); tk.Sum != "" && nodes != len(c.nodes) {
		return tk, nil, failure(name, ErrInvalid, "the ticket's lock is on %d servers, and this client has %d: give it the same", nodes, len(c.nodes))
	}
	l := c.newLock(name, store.ParseMode(tk.Mode), nil)
	l.target.Permits, l.target.Limit, l.target.Resizable, l.opts.resizable = tk.Permits, tk.Limit, tk.Resizable, tk.Resizable
	return tk, &l, l.err
}

// millis converts a ticket's time, which anybody may have written.
func millis(ms int64) time.Duration {
	return time.Duration(min(max(ms, 0), core.MaxLease.Milliseconds())) * time.Millisecond
}
