package combined

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/redlatchtest"
)

func TestReadThatOutlivesItsWriteEndsWithALockBetweenThem(t *testing.T) {
	inBubble(t, func(t *testing.T, server *redlatchtest.Embedded) {
		c := server.Client()
		write := locktest.Lock(t, t.Context(), c.RWMutex("x").Writer())
		between := locktest.Lock(t, write.Context(), c.Mutex("between"))
		read := locktest.Lock(t, between.Context(), c.RWMutex("x").Reader())
		unlock(t, write)
		synctest.Wait()
		locktest.Must(t, read.Context().Err())
		server.Lose("between")
		locktest.Is(t, context.Cause(read.Context()), redlatch.ErrLost)
	})
}

func TestContextOfALostHoldIsANewContendersOnceThatIsUnlocked(t *testing.T) {
	inBubble(t, func(t *testing.T, server *redlatchtest.Embedded) {
		m := server.Client().Mutex("x")
		lost := locktest.Lock(t, t.Context(), m)
		ctx := context.WithoutCancel(lost.Context())
		server.Lose("x")
		locktest.Is(t, m.Do(ctx, nothing), redlatch.ErrLost)
		locktest.Is(t, lost.Unlock(), redlatch.ErrLost)

		release := server.Busy("x")
		_, err := m.TryLock(ctx)
		locktest.Is(t, err, redlatch.ErrBusy)
		release()
		equal(t, "the depth", locktest.Lock(t, ctx, m).Depth(), 1)
	})
}

func TestReentryIsDecidedByTheHoldsAroundTheCaller(t *testing.T) {
	type kind func(*redlatch.Client) redlatch.Locker
	mutex := func(opts ...redlatch.Option) kind {
		return func(c *redlatch.Client) redlatch.Locker { return c.Mutex("x", opts...) }
	}
	permits := func(n int) kind {
		return func(c *redlatch.Client) redlatch.Locker { return c.Semaphore("x", 4).Permits(n) }
	}
	another := func(c *redlatch.Client) redlatch.Locker { return c.Mutex("y") }
	both := func(c *redlatch.Client) redlatch.Locker { return redlatch.All(c.Mutex("x"), c.Mutex("y")) }
	read := func(c *redlatch.Client) redlatch.Locker { return c.RWMutex("x").Reader() }
	write := func(c *redlatch.Client) redlatch.Locker { return c.RWMutex("x").Writer() }
	upgradeable := func(c *redlatch.Client) redlatch.Locker { return c.RWMutex("x").Upgradeable() }
	const unlocked, lost, transferred = "unlocked", "lost", "transferred"

	t.Parallel()
	for name, tc := range map[string]struct {
		around    []kind // outermost first
		innermost string // what has become of that hold
		want      kind
		depth     int
		err       error
	}{
		"under another lock":          {around: []kind{another}, want: mutex(), depth: 1},
		"through another lock":        {around: []kind{mutex(), another}, want: mutex(), depth: 2},
		"a member of All":             {around: []kind{both}, want: mutex(), depth: 2},
		"the innermost":               {around: []kind{mutex(), mutex()}, want: mutex(), depth: 3},
		"past an unlocked hold":       {around: []kind{mutex(), mutex()}, innermost: unlocked, want: mutex(), depth: 2},
		"unlocked, of another kind":   {around: []kind{mutex()}, innermost: unlocked, want: write, depth: 1},
		"transferred":                 {around: []kind{mutex()}, innermost: transferred, want: mutex(), err: redlatch.ErrBusy},
		"lost":                        {around: []kind{mutex()}, innermost: lost, want: mutex(), err: redlatch.ErrLost},
		"NoReentry":                   {around: []kind{mutex()}, want: mutex(redlatch.NoReentry()), err: redlatch.ErrDeadlock},
		"NoReentry, lost":             {around: []kind{mutex()}, innermost: lost, want: mutex(redlatch.NoReentry()), err: redlatch.ErrLost},
		"NoReentry, unlocked":         {around: []kind{mutex()}, innermost: unlocked, want: mutex(redlatch.NoReentry()), depth: 1},
		"another kind":                {around: []kind{mutex()}, want: read, err: redlatch.ErrDeadlock},
		"fenced in unfenced":          {around: []kind{mutex()}, want: mutex(redlatch.Fenced()), err: redlatch.ErrInvalid},
		"read in a write":             {around: []kind{write}, want: read, depth: 2},
		"write in a read":             {around: []kind{read}, want: write, err: redlatch.ErrDeadlock},
		"write in a read in a write":  {around: []kind{write, read}, want: write, err: redlatch.ErrDeadlock},
		"upgradeable in a read":       {around: []kind{read}, want: upgradeable, err: redlatch.ErrDeadlock},
		"upgradeable in another":      {around: []kind{upgradeable}, want: upgradeable, depth: 2},
		"permits that fit":            {around: []kind{permits(1), permits(2)}, want: permits(1), depth: 1},
		"permits that add up to more": {around: []kind{permits(1), permits(2)}, want: permits(2), err: redlatch.ErrDeadlock},
		"permits that are given back": {around: []kind{permits(1), permits(2)}, innermost: unlocked, want: permits(3), depth: 1},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, server *redlatchtest.Embedded) {
				c, ctx := server.Client(), t.Context()
				var h *redlatch.Hold
				for _, lock := range tc.around {
					h = locktest.Lock(t, ctx, lock(c))
					ctx = context.WithoutCancel(h.Context())
				}
				switch tc.innermost {
				case unlocked:
					unlock(t, h)
				case lost:
					server.Lose("x")
				case transferred:
					transfer(t, h)
				}
				h, err := tc.want(c).TryLock(ctx)
				locktest.Is(t, err, tc.err)
				equal(t, "the depth", h.Depth(), tc.depth)
			})
		})
	}
}
