package locktest

import (
	"context"
	"slices"
	"sync"
	"testing"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/testbed"
)

// A Fleet is the members of one Partitions. It fails the test if a partition has two live holds, or a token does not rise.
type Fleet struct {
	t    testing.TB
	name string

	mu     sync.Mutex
	work   []Work // the latest on each partition
	starts int
}

// Work is one call of a member's function.
type Work struct {
	Member *Member
	Hold   *redlatch.Hold
}

// A Member is one call of Run.
type Member struct {
	// Label is that of its holds.
	Label string

	cancel context.CancelFunc
	ended  chan struct{}
	err    error
}

// NewFleet returns a Fleet that has no members yet.
func NewFleet(t testing.TB, name string, n int) *Fleet {
	return &Fleet{t: t, name: name, work: make([]Work, n)}
}

// Join starts a member, which leaves on cleanup at the latest.
func (f *Fleet) Join(c *redlatch.Client, label string) *Member {
	ctx, cancel := context.WithCancel(f.t.Context())
	m := &Member{Label: label, cancel: cancel, ended: make(chan struct{})}
	f.t.Cleanup(func() { <-m.ended })
	go func() {
		defer close(m.ended)
		m.err = c.Partitions(f.name, len(f.work), redlatch.Label(label)).Run(ctx, func(ctx context.Context, partition int) error {
			h, _ := redlatch.HoldFrom(ctx)
			f.start(partition, Work{m, h})
			<-ctx.Done()
			return nil
		})
	}()
	return m
}

// Leave ends a member's Run, and waits for it to return.
func (f *Fleet) Leave(m *Member) {
	f.t.Helper()
	m.cancel()
	Receive(f.t, m.ended)
	Is(f.t, m.err, context.Canceled)
}

func (f *Fleet) start(partition int, w Work) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if last := f.work[partition].Hold; last != nil && (last.Held() || last.Token() >= w.Hold.Token()) {
		f.t.Errorf("partition %d starts with token %d after token %d, whose hold is live: %t", partition, w.Hold.Token(), last.Token(), last.Held())
	}
	f.work[partition] = w
	f.starts++
}

// Even waits until the given members work on all partitions, in shares that differ by one at most. It returns
// that work by partition, and how much work has started since the last call.
func (f *Fleet) Even(members ...*Member) (work []Work, starts int) {
	f.t.Helper()
	testbed.Eventually(f.t, 3*Promptly, "the shares to become even", func() bool {
		f.mu.Lock()
		defer f.mu.Unlock()
		shares, sum := make([]int, len(members)), 0
		for i, m := range members {
			select {
			case <-m.ended:
				f.t.Fatalf("the Run of %s has returned: %v", m.Label, m.err)
			default:
			}
			shares[i] = Share(f.work, m)
			sum += shares[i]
		}
		if sum < len(f.work) || slices.Max(shares)-slices.Min(shares) > 1 {
			return false
		}
		work, starts, f.starts = slices.Clone(f.work), f.starts, 0
		return true
	})
	return work, starts
}

// Share counts the work of a member whose context has not ended.
func Share(work []Work, m *Member) (n int) {
	for _, w := range work {
		if w.Member == m && w.Hold.Context().Err() == nil {
			n++
		}
	}
	return n
}
