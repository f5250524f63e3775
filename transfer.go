package redlatch

import (
	"cmp"
	"context"

	"github.com/redlatch/redlatch/internal/client"
)

// Transfer ends the hold without freeing the lock, and returns a ticket with
// which [Client.Resume] can take it over, in any process. Nothing renews the lock
// meanwhile: the ticket is good for the hold's watchdog lease, for what is left of a
// fixed one, or for as long as [Hold.Extend] or [Client.RenewTicket] was given.
//
// It is [ErrInvalid] for a hold that is nested, has nested holds, is an upgrade, or is of [All].
// If it fails, the hold is as it was.
func (h *Hold) Transfer(ctx context.Context) (string, error) {
	switch {
	case h == nil:
		return "", errNilHold()
	case !h.single():
		return "", invalid("a hold from All cannot be transferred")
	}
	ticket, err := client.Transfer(ctx, h.hold)
	return ticket, export(err)
}

// Resume takes over the lock that a ticket from [Hold.Transfer] stands for, with
// its fencing token and any right to upgrade. It makes one attempt. A ticket works once: after that, or
// after its lease, it is [ErrNotHeld]. A damaged one is [ErrInvalid]. If Redis's
// answer is lost, the ticket either still works or the lock is freed.
//
// The new hold's [Lease] or [Watchdog] comes from opts, and not from the ticket.
func (c *Client) Resume(ctx context.Context, ticket string, opts ...Option) (*Hold, error) {
	tk, err := c.client.ReadTicket(ticket)
	if err != nil {
		return nil, export(err)
	}
	target := tk.Holder().Lock
	l := lock{client: c, name: c.client.Name(target.Key), target: target, opts: &options{resizable: tk.Resizable}}
	r, patience, err := l.request(true, opts)
	if err != nil {
		return nil, err
	}
	if r.Fenced && tk.Token == 0 {
		return nil, invalidFor(l.name, "cannot be Fenced, since the transferred hold was not")
	}
	result := client.Resume(ctx, &r, patience, tk)
	return newHold(result.Hold, result.Err)
}

// RenewTicket makes the lease of a ticket's lock at least what [Lease] or [Watchdog] gives, or else
// what the hold had, from now. The ticket stays good. Other options are ignored.
//
// It is [ErrNotHeld] once the lease has run out or the ticket is spent. If the holder has been
// asked to stop, it renews the lock all the same, and returns [ErrRevoked] with the reason.
func (c *Client) RenewTicket(ctx context.Context, ticket string, opts ...Option) error {
	tk, err := c.client.ReadTicket(ticket)
	if err != nil {
		return export(err)
	}
	o := noOptions.with(opts...)
	if o.err != nil {
		return invalidFor(c.client.Name(string(tk.Key)), "%w", o.err)
	}
	return export(c.client.RenewTicket(ctx, tk, cmp.Or(o.terms.Lease, o.terms.Watchdog)))
}

// ReleaseTicket frees a ticket's lock, or leaves it to what is left of its [MinHold]. It is
// [ErrNotHeld] if the lease had run out or the ticket is spent.
func (c *Client) ReleaseTicket(ctx context.Context, ticket string) error {
	tk, err := c.client.ReadTicket(ticket)
	if err != nil {
		return export(err)
	}
	return export(c.client.ReleaseTicket(ctx, tk))
}
