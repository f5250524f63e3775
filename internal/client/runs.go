package client

import (
	"cmp"
	"context"

	"github.com/redlatch/redlatch/internal/history"
	"github.com/redlatch/redlatch/internal/once"
	"github.com/redlatch/redlatch/internal/store"
	redisstore "github.com/redlatch/redlatch/internal/store/redis"
)

// This file has what can be seen of work that is done once, and done to it, without taking its mutex.

// read is Inspect in the given detail, on a Client that is no quorum.
func (c *Client) read(ctx context.Context, key string, detail redisstore.Detail) (store.Status, error) {
	r, err := query(ctx, c, c.Name(key), func(done func(store.InspectResult)) { c.nodes[0].Read(key, detail, done) })
	return r.Status, err
}

// Peek reads the state of work that is done once, with its result.
func (c *Client) Peek(ctx context.Context, key string) (store.Status, error) {
	return c.read(ctx, key, redisstore.WithValue)
}

// Forgetting is a request to forget what the runs of some work have left.
type Forgetting struct {
	Key    string
	Policy once.Policy
	// AsRemedy has it recorded as a break is, with Reason. Otherwise it is recorded as a grant is, since a cache
	// that forgets all day would push the breaks out of the history.
	AsRemedy bool
	Reason   string
}

// Forget carries out f, and reports whether it has removed a run that counted.
func (c *Client) Forget(ctx context.Context, f Forgetting) (bool, error) {
	// The request names what it is to remove, so that a late copy of it cannot remove a later success.
	seen, err := c.read(ctx, f.Key, redisstore.Usual)
	if err != nil {
		return false, err
	}
	var holder store.Holder
	if seen.State == store.Mutex.String() && len(seen.Holders) > 0 {
		holder = seen.Holders[0]
	}
	verdict := f.Policy.Judge(seen.Runs, seen.ServerTime)
	counted := cmp.Or(verdict.Run, &store.Run{})
	removes := func(r redisstore.ForgetResult) bool {
		// An earlier copy of the request may have removed it.
		return counted.ID != "" && (r.Removed(counted.ID) || r.Repeated) || r.Removed(redisstore.IDOf(holder.Owner))
	}

	name, sent := c.Name(f.Key), c.Sched.Time(c.Sched.Now())
	entry := history.Entry{Type: "forget", Name: name, Kind: store.Mutex.String(), Reason: f.Reason}
	// A run that counts no longer by this policy may count for a caller with a longer period, so it is recorded too.
	stored := cmp.Or(seen.Runs.Failed, seen.Runs.Succeeded, counted)
	entry.Owner = cmp.Or(counted.Owner, holder.Owner, stored.Owner)
	entry.Label = redisstore.ParseOwner(entry.Owner).Label
	r, err := query(ctx, c, name, func(done func(redisstore.ForgetResult)) {
		c.nodes[0].Forget(f.Key, seen.Runs, holder.Owner, func(r redisstore.ForgetResult) {
			switch { // This is recorded even if the caller has given up by now.
			case !removes(r) && !r.Running && !r.Removed(stored.ID):
			case f.AsRemedy:
				c.record(redisstore.Remedies, entry, sent)
			case c.Record != nil:
				c.Record(entry, sent)
			}
			done(r)
		})
	})
	if f.AsRemedy {
		c.awaitRemedies(ctx)
	}
	return err == nil && removes(r), err
}
