package redlatch

import (
	"context"
	"strings"
	"time"

	"github.com/redlatch/redlatch/internal/protocol"
)

// Transfer ends the hold without freeing the lock, and returns a ticket with
// which [Client.Resume] can take it over, in any process. Nothing renews the lock
// meanwhile: the ticket is good for one watchdog lease, for what is left of a
// fixed one, or for as long as [Hold.Extend] was given.
//
// It is [ErrInvalid] for a hold that is nested, has nested holds, or is of [All].
// If it fails, the hold is as it was.
func (h *Hold) Transfer(ctx context.Context) (string, error) {
	t := h.tenure
	if t == nil {
		return "", invalid("a hold from All cannot be transferred")
	}
	t.mu.Lock()
	lease, err := t.watchdogSpan(t.renewUntil()), h.transferable()
	if err == nil && t.heir == "" {
		// A late copy of an ask could bring the present owner back after the ticket is
		// spent, so the ticket gets an owner that no ask has named. If the swap's
		// answer is lost, the hold goes on under whichever of the two Redis has.
		t.heir, t.altered = t.client.owners.Next(), true
	}
	t.mu.Unlock()
	if err == nil {
		err = h.confirm(ctx, lease, protocol.Transfers)
	}
	if err == nil {
		err = h.vacate()
	}
	if err != nil {
		return "", err
	}
	h.reportEnd(nil)
	c := t.claim
	return ticket{
		Key: []byte(c.Key), Mode: c.Mode, Permits: c.Permits, Limit: c.Limit, Owner: []byte(t.heir), Was: []byte(c.Owner),
		Token: t.token, KeepMS: max(time.Until(t.keepUntil).Milliseconds(), 0),
	}.String(), nil
}

// transferable is called with the tenure locked.
func (h *Hold) transferable() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case h.err != nil:
		return h.err
	case h.group != nil:
		return failure(h.tenure.name, ErrInvalid, "a member of All cannot be transferred")
	case h.parent != nil || len(h.tenure.holds) > 1:
		return failure(h.tenure.name, ErrInvalid, "only an outermost hold with no nested holds can be transferred")
	}
	return nil
}

// vacate ends the hold and its tenure, and leaves the lock in Redis.
func (h *Hold) vacate() error {
	t := h.tenure
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := h.transferable(); err != nil {
		return err
	}
	h.mu.Lock()
	unlocking := h.unlocked
	h.unlocked = true
	h.mu.Unlock()
	if unlocking {
		return released{h}
	}
	h.end(released{h})
	t.holds, t.ended = nil, true
	t.lease.End()
	return nil
}

// Resume takes over the lock that a ticket from [Hold.Transfer] stands for, with
// its fencing token. It makes one attempt. A ticket works once: after that, or
// after its lease, it is [ErrNotHeld]. A damaged one is [ErrInvalid]. If Redis's
// answer is lost, the ticket either still works or the lock is freed.
func (c *Client) Resume(ctx context.Context, ticket string, opts ...Option) (*Hold, error) {
	tk, err := parseTicket(ticket)
	if err != nil {
		return nil, invalid("not a ticket: %v", err)
	}
	name, ok := strings.CutPrefix(string(tk.Key), c.prefix)
	if !ok {
		return nil, failure(name, ErrInvalid, "the ticket is from a Client with another prefix")
	}
	l := c.newLock(name, tk.Mode, nil)
	l.target.Permits, l.target.Limit = tk.Permits, tk.Limit
	r, err := l.request(true, opts)
	if err != nil {
		return nil, err
	}
	if r.fenced && tk.Token == 0 {
		return nil, failure(name, ErrInvalid, "cannot be Fenced, since the transferred hold was not")
	}
	r.minHold = max(r.minHold, min(time.Duration(tk.KeepMS)*time.Millisecond, maxLease))
	h, err := r.succeed(ctx, protocol.NewClaim(l.target, string(tk.Owner)), c.owners.Next(), tk.Token)
	if err == nil && c.quorum && len(tk.Was) > 0 {
		// A node that missed the transfer still has the owner from before it.
		c.abandon(protocol.NewClaim(l.target, string(tk.Was)), protocol.Silent, c.watchdogLease)
	}
	return r.conclude(ctx, h, err)
}

// succeed puts a new owner in the place of a holder that has vacated the lock.
func (r *request) succeed(ctx context.Context, from *protocol.Claim, owner string, token int64) (*Hold, error) {
	c := r.client
	c.asking.Add(1)
	defer c.asking.Add(-1)
	if err := c.usable(ctx, r.name); err != nil {
		return nil, err
	}
	w := r.ownBid(true)
	b := &w.Line.State
	b.op.Verb, b.op.Flags, b.op.From, b.owner, b.token = protocol.Resume, 0, from.Owner, owner, token
	t, err := r.alone(ctx, w)
	if err != nil {
		return nil, err
	}
	c.abandon(from, b.giveBack(), b.op.Lease) // for a late ask, or a node that missed the swap
	if h := t.open(ctx, r); h != nil {
		return h, nil
	}
	return nil, refusal(r.name, tooLate)
}
