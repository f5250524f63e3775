package redlatch

import (
	"context"
	"time"

	"github.com/redlatch/redlatch/internal/client"
	"github.com/redlatch/redlatch/internal/hold"
	"github.com/redlatch/redlatch/internal/partition"
	"github.com/redlatch/redlatch/internal/store"
)

// Partitions shares a number of fenced mutexes evenly among the processes that call [Partitions.Run], which
// are its members. The mutex of partition 7 of "orders" has the name "orders:partition:7".
type Partitions struct {
	lock lock
	n    int
}

// Partitions names n partitions, 1 to 16,384, for up to 256 members. All members must give the same n. Of the
// options it takes [Watchdog], [Label] and [Fair]. It does no I/O; a bad name, number or option fails each call.
func (c *Client) Partitions(name string, n int, opts ...Option) *Partitions {
	p := &Partitions{lock: c.newLock(name, store.Mutex, opts), n: n}
	const longestName = client.MaxName - len(client.LongestPartitionSuffix)
	switch o := p.lock.opts; {
	case len(name) > longestName:
		p.lock.err = invalidFor(name, "the name of partitions must have 1 to %d bytes, not %d", longestName, len(name))
	case c.client.Quorum():
		p.lock.err = invalidFor(name, "a quorum cannot share partitions, since its nodes would disagree on the members")
	case n < 1 || n > partition.MaxPartitions:
		p.lock.err = invalidFor(name, "there must be 1 to %d partitions, not %d", partition.MaxPartitions, n)
	case o.terms.Lease > 0 || o.terms.MaxHold > 0 || o.terms.MinHold > 0:
		p.lock.err = invalidFor(name, "a partition is held until it moves, so it has no Lease, MaxHold or MinHold: Watchdog sets its renewed lease")
	case o.waitSet || o.waitCtx != nil:
		p.lock.err = invalidFor(name, "a member waits for as long as Run's context lasts, so it has no Wait or WaitContext")
	case p.lock.err == nil:
		_, p.lock.err = c.key(name + client.LongestPartitionSuffix)
	}
	return p
}

func (p *Partitions) checked() (*client.Partitions, error) {
	r, _, err := p.lock.request(false, nil)
	return &client.Partitions{Client: r.Client, Key: r.Key, N: p.n, Terms: r.Terms}, err
}

// Run makes the caller a member, and calls fn for each partition that it owns, each on a goroutine of its own. fn is
// to work until its context ends, and [HoldFrom] gives it the partition's hold and token. To give a partition up, Run
// ends that context, waits for fn, and unlocks. After a loss or a revocation it waits for fn, and takes the partition again
// if that is still its own. The error of a fn whose context has ended is ignored.
//
// If a fn returns by itself, Run stops the others and returns that fn's error, which may be nil. Run also returns when
// ctx ends, when the Client is shut down or closed, and when waiting cannot help. By then every fn has returned. The error
// matches [ErrInvalid] if there are 256 members already, and [ErrWrongKind] if those have another number of partitions.
func (p *Partitions) Run(ctx context.Context, fn func(ctx context.Context, partition int) error) error {
	partitions, err := p.checked()
	if err != nil {
		return err
	} else if fn == nil {
		return invalid("Run needs a function")
	}
	err = partitions.Run(ctx, func(h *hold.Hold, partition int) error {
		public, _ := newHold(h, nil)
		return workError{fn(public.Context(), partition)}
	})
	if work, ok := err.(workError); ok { //nolint:errorlint // Nothing wraps it.
		return work.error
	}
	return export(err)
}

// A workError carries what the application's function has returned, which is to reach the application as it is.
type workError struct{ error }

// Owners returns the holder of each partition, by number. One that nobody holds has the zero Holder. The
// partitions are read one by one, so while they move the result is of no single moment.
func (p *Partitions) Owners(ctx context.Context) ([]Holder, error) {
	partitions, err := p.checked()
	if err != nil {
		return nil, err
	}
	statuses, err := partitions.Owners(ctx)
	if err != nil {
		return nil, export(err)
	}
	owners, now := make([]Holder, p.n), time.Now().Round(0)
	for i, s := range statuses {
		if len(s.Holders) > 0 {
			owners[i] = holderOf(s.Holders[0], now)
		}
	}
	return owners, nil
}
