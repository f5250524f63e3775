package combined

import (
	"context"
	"maps"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/redlatchtest"
)

// evenWithin is how soon after a join or a leave the shares must be even.
const evenWithin = 2 * time.Second

// A fleet is the members of one Partitions in a bubble. It fails the test if a partition has two live holds.
type fleet struct {
	*testing.T
	server *redlatchtest.Embedded
	n      int
	// stopping, if set, is called by work whose context has ended.
	stopping func(m *fleetMember, partition int)

	mu     sync.Mutex
	holds  map[int]*redlatch.Hold
	owners map[int]*fleetMember
	tokens map[int]int64
	starts int
}

type fleetMember struct {
	locks *redlatch.Client
	leave context.CancelFunc
	ended chan error
}

func withFleet(t *testing.T, n int, test func(*fleet)) {
	inBubble(t, func(t *testing.T, server *redlatchtest.Embedded) {
		test(&fleet{T: t, server: server, n: n, holds: map[int]*redlatch.Hold{}, owners: map[int]*fleetMember{}, tokens: map[int]int64{}})
	})
}

func (f *fleet) join(opts ...redlatch.Option) *fleetMember {
	return f.joinWith(f.server.Client(), opts...)
}

func (f *fleet) joinWith(locks *redlatch.Client, opts ...redlatch.Option) *fleetMember {
	ctx, cancel := context.WithCancel(f.Context())
	m, returned := &fleetMember{locks: locks, leave: cancel, ended: make(chan error, 1)}, make(chan struct{})
	f.Cleanup(func() { <-returned })
	go func() {
		defer close(returned)
		m.ended <- locks.Partitions("p", f.n, opts...).Run(ctx, func(ctx context.Context, partition int) error {
			h, _ := redlatch.HoldFrom(ctx)
			f.start(m, partition, h)
			<-ctx.Done()
			if f.stopping != nil {
				f.stopping(m, partition)
			}
			f.mu.Lock()
			defer f.mu.Unlock()
			if f.holds[partition] == h {
				delete(f.owners, partition)
			}
			return ctx.Err()
		})
	}()
	return m
}

func (f *fleet) start(m *fleetMember, partition int, h *redlatch.Hold) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.holds[partition].Held() || f.owners[partition] == m || h.Token() <= f.tokens[partition] {
		f.Errorf("partition %d starts with token %d beside the work with token %d", partition, h.Token(), f.tokens[partition])
	}
	f.holds[partition], f.owners[partition], f.tokens[partition] = h, m, h.Token()
	f.starts++
}

// after lets d pass, and returns who works on which partition, and how much work has started since the last call.
func (f *fleet) after(d time.Duration) (owners map[int]*fleetMember, starts int) {
	time.Sleep(d)
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	starts, f.starts = f.starts, 0
	return maps.Clone(f.owners), starts
}

func shareOf(m *fleetMember, owners map[int]*fleetMember) (share []int) {
	for partition, owner := range owners {
		if owner == m {
			share = append(share, partition)
		}
	}
	return share
}

// evenAfter is after, and checks that the members work on all partitions in shares that differ by one at most.
func (f *fleet) evenAfter(d time.Duration, members ...*fleetMember) (owners map[int]*fleetMember, starts int) {
	f.Helper()
	owners, starts = f.after(d)
	var shares []int
	sum := 0
	for _, m := range members {
		shares, sum = append(shares, len(shareOf(m, owners))), sum+len(shareOf(m, owners))
	}
	if sum != f.n || slices.Max(shares)-slices.Min(shares) > 1 {
		f.Fatalf("the shares of %d partitions are %v", f.n, shares)
	}
	return owners, starts
}
