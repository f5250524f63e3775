package client

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/fault"
	"github.com/redlatch/redlatch/internal/history"
	"github.com/redlatch/redlatch/internal/hold"
	"github.com/redlatch/redlatch/internal/store"
	redisstore "github.com/redlatch/redlatch/internal/store/redis"
	"github.com/redlatch/redlatch/internal/ticket"
)

// Transfer ends a hold on one lock, and returns its ticket.
func Transfer(ctx context.Context, h *hold.Hold) (string, error) {
	c := h.ID().Env.Client.(*Client)
	t, err := h.Transfer(ctx, false)
	if err != nil {
		return "", err
	}
	tk := ticket.Of(t)
	tk.Recorded, tk.Replicas = c.config.History, max(c.config.Servers.Replicas, 0)
	if c.config.Quorum {
		tk.Nodes = len(c.nodes)
	}
	if t.Keep > 0 {
		// Without the holder's age, the lock is later kept for all that is left now, which is only too long.
		if holder, _ := c.holderOf(ctx, tk); holder.Age >= 0 {
			tk.KeepUntilAgeMS = (holder.Age + t.Keep).Milliseconds()
		}
	}
	return tk.String(), nil
}

// holderOf returns a ticket's holder as Redis has it. Its Age is negative if that is not known.
func (c *Client) holderOf(ctx context.Context, tk ticket.Ticket) (store.Holder, error) {
	status, err := c.Inspect(ctx, string(tk.Key))
	if i := slices.IndexFunc(status.Holders, func(h store.Holder) bool { return h.Owner == string(tk.Owner) }); i >= 0 {
		return status.Holders[i], nil
	}
	return store.Holder{Owner: string(tk.Owner), Age: -1}, err
}

// ReadTicket returns a ticket that is for a lock of the Client's.
func (c *Client) ReadTicket(text string) (ticket.Ticket, error) {
	tk, err := ticket.Parse(text)
	name, nodes := c.Name(string(tk.Key)), max(tk.Nodes, 1)
	switch {
	case err != nil:
		return tk, fault.Invalid("not a ticket: %v", err)
	case !strings.HasPrefix(string(tk.Key), c.Prefix):
		return tk, fault.New(name, fault.ErrInvalid, "the ticket is from a Client with another prefix")
	case tk.Sum != "" && nodes != len(c.nodes):
		// On one node of a quorum the lock could be kept while the others let a second holder in.
		return tk, fault.New(name, fault.ErrInvalid, "the ticket's lock is on %d servers, and this client has %d: give it the same", nodes, len(c.nodes))
	}
	_, err = c.Key(name)
	return tk, err
}

// Resume takes over a ticket's lock, which r is for.
func Resume(ctx context.Context, r *Request, p Patience, tk ticket.Ticket) Result {
	return run(ctx, r, p, func(k *single) Result {
		if tk.KeepMS > 0 {
			k.MinHold = max(k.MinHold, tk.MinHoldLeft(k.ageOf(tk)))
		}
		if err := k.stopped(nil); err != nil {
			return Result{Err: err}
		}
		return k.resume(&core.Ticket{Owner: tk.Holder(), Was: string(tk.Was), Token: tk.Token, Lease: tk.Lease()}, nil)
	})
}

// ageOf returns how long a ticket's holder has had the lock, or zero if Redis does not say within half of the
// call's time. The lock is then only kept too long.
func (k *single) ageOf(tk ticket.Ticket) time.Duration {
	ctx, cancel := context.WithCancel(k.ctx)
	defer cancel()
	patience := time.Second
	if k.limit != 0 {
		patience = min(patience, k.limit.Sub(k.began)/2)
	}
	defer k.Client.Sched.After(patience, cancel).Stop()
	holder, _ := k.Client.holderOf(ctx, tk)
	return max(holder.Age, 0)
}

// RenewTicket makes the lease of a ticket's lock at least lease, or if that is zero what the hold had.
func (c *Client) RenewTicket(ctx context.Context, tk ticket.Ticket, lease time.Duration) error {
	name := c.Name(string(tk.Key))
	lease = max(cmp.Or(lease, tk.Lease(), c.config.WatchdogLease), core.MinLease)
	switch {
	case tk.Replicas > c.config.Servers.Replicas && tk.Replicas > 0:
		return fault.New(name, fault.ErrInvalid, "the lock was taken with %d replicas acknowledging, so it must be renewed with as many (WithReplicas)", tk.Replicas)
	case tk.Sum == "":
		return fault.New(name, fault.ErrInvalid, "the ticket is from an earlier release, and can only be resumed or released")
	}
	sent := c.Engine.Now()
	r, err := query(ctx, c, name, func(done func(store.RenewResult)) {
		c.store.Renew(store.Renew{Owner: tk.Holder(), Lease: lease, Count: 1}, done)
	})
	switch {
	case err != nil:
		return err
	case c.Engine.Now().Sub(sent) >= lease:
		return fault.TooLate(name)
	case r.Revoked:
		return fault.Revoked(name, r.Reason)
	}
	return nil
}

// ReleaseTicket frees a ticket's lock, or leaves it to what is left of its MinHold.
func (c *Client) ReleaseTicket(ctx context.Context, tk ticket.Ticket) (err error) {
	name, recorded := c.Name(string(tk.Key)), tk.Recorded || c.config.History
	var holder store.Holder
	if tk.KeepMS > 0 || recorded {
		holder, err = c.holderOf(ctx, tk)
	}
	if err != nil {
		return err
	}
	age, sent := max(holder.Age, 0), c.Sched.Time(c.Sched.Now())
	release := store.Release{Owner: tk.Holder(), Age: age, Keep: tk.MinHoldLeft(age), Held: true, Foreign: true, Recorded: true, Patience: time.Second}
	r, err := query(ctx, c, name, func(done func(store.ReleaseResult)) {
		if c.config.Quorum && tk.Was != nil {
			// A node that missed the transfer still has the owner from before it.
			earlier := store.Release{Owner: &store.Owner{Lock: release.Owner.Lock, Name: string(tk.Was)}, Foreign: true, Recorded: true, NoNotify: true}
			c.store.Release(earlier, func(store.ReleaseResult) {})
		}
		c.store.Release(release, done)
	})
	if !r.MayHaveApplied() {
		return err
	}
	if recorded {
		c.record(redisstore.Holds, history.Entry{Type: "release", Name: name, Kind: tk.Mode, Owner: holder.Owner, Label: holder.Label, Held: age}, sent)
	}
	return nil
}
