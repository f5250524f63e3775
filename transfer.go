package redlatch

import (
	"cmp"
	"context"
	"time"

	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/store"
)

// Transfer ends the hold without freeing the lock, and returns a ticket with
// which [Client.Resume] can take it over, in any process. Nothing renews the lock
// meanwhile: the ticket is good for one watchdog lease, for what is left of a
// fixed one, or for as long as [Hold.Extend] or [Client.RenewTicket] was given.
//
// It is [ErrInvalid] for a hold that is nested, has nested holds, is an upgrade, or is of [All].
// If it fails, the hold is as it was.
func (h *Hold) Transfer(ctx context.Context) (string, error) {
	switch {
	case h == nil:
		return "", errNilHold()
	case h.union != nil:
		return "", invalid("a hold from All cannot be transferred")
	}
	s := h.state
	if err := cmp.Or(s.check(), s.client.usable(ctx, s.name())); err != nil {
		return "", err
	}
	if s.isMember() {
		return "", failure(s.name(), ErrInvalid, "a member of All cannot be transferred")
	}
	t, err := s.transfer(ctx, false)
	if err != nil {
		return "", err
	}
	s.reportEnd(nil)
	s.recordEnd(RecordTransfer, time.Now(), nil)
	tk := ticket{
		Key: []byte(t.Owner.Key), Mode: t.Owner.Mode.String(), Permits: t.Owner.Permits, Limit: t.Owner.Limit,
		Owner: []byte(t.Owner.Name), Was: []byte(t.Was), Token: t.Token, KeepMS: t.Keep.Milliseconds(),
		Resizable: t.Owner.Resizable, LeaseMS: t.Lease.Milliseconds(), Recorded: s.client.history,
		Replicas: max(s.client.servers.Replicas, 0),
	}
	if s.client.quorum {
		tk.Nodes = len(s.client.nodes)
	}
	if t.Keep > 0 {
		// Without this, ReleaseTicket keeps the lock for all that is left now, which is only too long.
		if holder, _ := s.client.holderOf(ctx, s.name(), t.Owner.Name); !holder.Since.IsZero() {
			tk.KeepUntilAgeMS = (holder.age() + t.Keep).Milliseconds()
		}
	}
	return tk.String(), nil
}

// transfer ends the hold and leaves the lock in Redis. With local, Redis is not told.
func (s *holdState) transfer(ctx context.Context, local bool) (*core.Ticket, error) {
	call := s.client.engine.NewCall()
	if err := s.await(ctx, call, core.Transfer{Waiter: &call.Waiter, Hold: &s.core, Local: local}); err != nil {
		return nil, cmp.Or(s.check(), err)
	}
	return call.Ticket, nil
}

// Resume takes over the lock that a ticket from [Hold.Transfer] stands for, with
// its fencing token. It makes one attempt. A ticket works once: after that, or
// after its lease, it is [ErrNotHeld]. A damaged one is [ErrInvalid]. If Redis's
// answer is lost, the ticket either still works or the lock is freed.
func (c *Client) Resume(ctx context.Context, ticket string, opts ...Option) (*Hold, error) {
	tk, l, err := c.readTicket(ticket)
	if err != nil {
		return nil, err
	}
	r, err := l.request(true, opts)
	if err != nil {
		return nil, err
	}
	if r.terms.Fenced && tk.Token == 0 {
		return nil, failure(l.name, ErrInvalid, "cannot be Fenced, since the transferred hold was not")
	}
	r.terms.MinHold = max(r.terms.MinHold, millis(tk.KeepMS))
	from := &store.Owner{Lock: l.target, Name: string(tk.Owner)}
	if err := r.stopped(ctx, nil); err != nil {
		return r.conclude(ctx, nil, err)
	}
	h, err := r.traced(ctx, func(ctx context.Context) (*Hold, error) {
		return r.resume(ctx, &core.Ticket{Owner: from, Was: string(tk.Was), Token: tk.Token}, "")
	})
	return r.conclude(ctx, h, err)
}

// resume puts a new owner in the place of a ticket's. It has the given name, if any.
func (r *request) resume(ctx context.Context, t *core.Ticket, owner string) (*Hold, error) {
	h, call := r.newCall(ctx)
	if err := r.await(ctx, h, call, core.Resume{Waiter: &call.Waiter, Ticket: t, Owner: owner}); err != nil {
		return nil, err
	}
	if h.derive(); h.Held() {
		return h, nil
	}
	h.state.discard()
	return nil, cmp.Or(r.client.usable(ctx, r.name), errorOf(r.name, core.Failure{Reason: core.TooLate}))
}
