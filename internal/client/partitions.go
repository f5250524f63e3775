package client

import (
	"context"
	"strconv"

	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/store"
)

// Partitions is a number of fenced mutexes that the members of a fleet share. It is made of four kinds of lock:
//
//   - Each partition is a mutex, which alone decides who works on it.
//   - The members are the holders of a semaphore, so one that dies drops out with its lease.
//   - The limit of a second semaphore tells the number of partitions. A member works only under a permit
//     of that, and keeps it until all its work has ended. So nobody starts meanwhile on partitions that stand
//     for other data.
//   - The plan, which says who is to ask for which mutex, is the result of work that is done once.
//     Whoever finds that it is not for the present members runs that work again.
type Partitions struct {
	Client *Client
	Key    string
	N      int
	// Terms are those of each partition's mutex.
	Terms core.Terms
}

// The last parts of the names of the locks that are no partition's.
const (
	membersPart = "members"
	countPart   = "count"
	planPart    = "plan"
)

// LongestPartitionSuffix is the most that a Partitions adds to its name.
const LongestPartitionSuffix = ":partition:" + membersPart

func (p *Partitions) keyOf(part string) string { return p.Key + ":partition:" + part }

// request returns one for the mutex with the given last part.
func (p *Partitions) request(part string, terms core.Terms) *Request {
	return &Request{Client: p.Client, NoReentry: true, Want: core.Want{Lock: store.Lock{Key: p.keyOf(part), Mode: store.Mutex}, Terms: terms}}
}

// Owners returns the state of each partition's mutex.
func (p *Partitions) Owners(ctx context.Context) ([]store.Status, error) {
	c := p.Client
	results, err := queryAll(ctx, c, c.Name(p.Key), p.N, func(i int, done func(store.InspectResult)) {
		c.store.Inspect(p.keyOf(strconv.Itoa(i)), done)
	})
	statuses := make([]store.Status, len(results))
	for i, r := range results {
		if err := errorOf(c.Name(p.keyOf(strconv.Itoa(i))), r); err != nil {
			return nil, err
		}
		statuses[i] = r.Status
	}
	return statuses, err
}
