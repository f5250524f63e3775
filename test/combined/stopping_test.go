package combined

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/redlatchtest"
)

func TestRunningWorkLocksOnDuringShutdown(t *testing.T) {
	inBubble(t, func(t *testing.T, server *redlatchtest.Embedded) {
		c := server.Client()
		charge := locktest.Lock(t, t.Context(), c.Mutex("charge"))
		shutdown := make(chan error, 1)
		go func() { shutdown <- c.Shutdown(t.Context()) }()
		synctest.Wait()
		locktest.Is(t, c.Mutex("other").Do(t.Context(), nothing), redlatch.ErrClosed)
		locktest.Is(t, c.Mutex("other").Do(redlatch.Detach(charge.Context()), nothing), redlatch.ErrClosed)

		release := server.Busy("ledger")
		ctx := context.WithoutCancel(charge.Context())
		waiting := locktest.Go(ctx, c.Mutex("ledger"))
		synctest.Wait()
		release()
		ledger := locktest.Granted(t, waiting)
		locktest.Must(t, redlatch.All(mutexes(c, "account", 2)...).Do(ctx, nothing))

		unlock(t, charge)
		locktest.Is(t, c.Mutex("other").Do(ctx, nothing), redlatch.ErrClosed)
		synctest.Wait()
		equal(t, "whether Shutdown has returned under a hold", len(shutdown) > 0, false)
		unlock(t, ledger)
		locktest.Must(t, locktest.Receive(t, shutdown))
	})
}

func TestRevokedWorkThatReturnsItsContextsErrorSaysWhy(t *testing.T) {
	inBubble(t, func(t *testing.T, server *redlatchtest.Embedded) {
		c, operator := server.Client(), server.Client()
		for _, l := range []redlatch.Locker{c.Mutex("x"), redlatch.All(c.Mutex("w"), c.Mutex("x"))} {
			err := l.Do(t.Context(), func(ctx context.Context) error {
				_, err := operator.Revoke(t.Context(), "x", "a deploy is waiting")
				locktest.Must(t, err)
				<-ctx.Done()
				return ctx.Err()
			})
			locktest.Is(t, err, context.Canceled)
			locktest.Is(t, err, redlatch.ErrRevoked)
			locktest.Mentions(t, err, "a deploy is waiting")
		}
	})
}
