package combined

import (
	"context"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
	"github.com/redlatch/redlatch/redlatchtest"
)

func TestResumedUpgradeableReadCanUpgrade(t *testing.T) {
	inBubble(t, func(t *testing.T, server *redlatchtest.Embedded) {
		sender, recipient := server.Client(), server.Client()
		read := resume(t, recipient, transfer(t, locktest.Lock(t, t.Context(), sender.RWMutex("x").Upgradeable())))
		write := locktest.Lock(t, read.Context(), recipient.RWMutex("x").Writer())
		locktest.Busy(t, sender.RWMutex("x").Reader())
		unlock(t, write, read)
		free(t, sender.RWMutex("x").Upgradeable())
	})
}

func TestReadCanUpgradeAfterATransferThatRedisDidUnheard(t *testing.T) {
	t.Parallel()
	for name, replyArrives := range map[string]bool{"after the late reply": true, "before it": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := testbed.Start(t)
			p, other := s.Proxy(), locktest.New(t, s.Client())
			rw := locktest.New(t, p.Client()).RWMutex("x")
			read := locktest.Lock(t, t.Context(), rw.Upgradeable())

			reply := p.HoldReply(testbed.Scripts)
			ctx, giveUp := context.WithCancel(t.Context())
			defer giveUp()
			failed := make(chan error, 1)
			go func() {
				_, err := read.Transfer(ctx)
				failed <- err
			}()
			locktest.Receive(t, reply.Caught())
			giveUp()
			locktest.Is(t, locktest.Receive(t, failed), context.Canceled)
			equal(t, "whether Redis still has the first owner", s.Admin().HExists(t.Context(), "x", read.Owner()).Val(), false)
			if replyArrives {
				reply.Release()
				locktest.Must(t, read.Extend(t.Context(), time.Minute)) // Its answer comes after the transfer's.
			}

			write := locktest.Lock(t, read.Context(), rw.Writer())
			reply.Release()
			locktest.Busy(t, other.RWMutex("x").Reader())
			unlock(t, write)
			locktest.Busy(t, other.RWMutex("x").Upgradeable())
			unlock(t, read)
			locktest.Empty(t, s)
		})
	}
}

func TestMinHoldCountsFromTheGrantAcrossATransfer(t *testing.T) {
	t.Parallel()
	for _, inTransit := range []time.Duration{400 * time.Millisecond, 1200 * time.Millisecond} {
		t.Run(inTransit.String(), func(t *testing.T) {
			inBubble(t, func(t *testing.T, server *redlatchtest.Embedded) {
				m := server.Client().Mutex("x")
				ticket := transfer(t, locktest.Lock(t, t.Context(), m, redlatch.MinHold(time.Second)))
				time.Sleep(inTransit)
				unlock(t, resume(t, server.Client(), ticket))
				if left := time.Second - inTransit; left > 0 {
					time.Sleep(left - time.Millisecond)
					locktest.Busy(t, m)
					time.Sleep(100 * time.Millisecond)
				}
				free(t, m)
			})
		})
	}
}
