package combined

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/redlatchtest"
)

// A hold's context is made only when it is asked for, which must not show.
func TestContextHasItsFirstCauseWheneverItIsAskedFor(t *testing.T) {
	type scene struct {
		server *redlatchtest.Embedded
		hold   *redlatch.Hold
		cancel context.CancelCauseFunc
	}
	errRequestOver := errors.New("the request is over")
	endings := []struct {
		name       string
		happen     func(scene)
		err, cause error
	}{
		{"Unlock", func(s scene) { _ = s.hold.Unlock() }, context.Canceled, redlatch.ErrNotHeld},
		{"loss", func(s scene) {
			if s.hold.Held() {
				s.server.Lose("x")
			}
		}, context.Canceled, redlatch.ErrLost},
		{"Revoke", func(s scene) { _, _ = s.server.Client().Revoke(context.Background(), "x", "a deploy") }, context.Canceled, redlatch.ErrRevoked},
		{"cancel", func(s scene) { s.cancel(errRequestOver) }, context.Canceled, errRequestOver},
		{"deadline", func(scene) { time.Sleep(5 * time.Second) }, context.DeadlineExceeded, context.DeadlineExceeded},
	}
	for _, first := range endings {
		for _, second := range endings {
			t.Run(first.name+" then "+second.name, func(t *testing.T) {
				inBubble(t, func(t *testing.T, server *redlatchtest.Embedded) {
					type key struct{}
					deadline := time.Now().Add(5 * time.Second)
					ctx, stop := context.WithDeadline(context.WithValue(t.Context(), key{}, "value"), deadline)
					defer stop()
					ctx, cancel := context.WithCancelCause(ctx)
					defer cancel(nil)
					h := locktest.Lock(t, ctx, server.Client().Mutex("x"))
					for _, ending := range []func(scene){first.happen, second.happen} {
						time.Sleep(time.Second) // A hold hears of a revocation at once when it has lasted.
						ending(scene{server, h, cancel})
						synctest.Wait()
					}
					locktest.Is(t, h.Context().Err(), first.err)
					locktest.Is(t, context.Cause(h.Context()), first.cause)
					if got, _ := h.Context().Deadline(); !got.Equal(deadline) || h.Context().Value(key{}) != "value" {
						t.Errorf("the context has the deadline %v and the value %v", got, h.Context().Value(key{}))
					}
				})
			})
		}
	}
}

// slowParent is a context that says why it has ended only when the test lets it.
type slowParent struct {
	context.Context
	gate *sync.WaitGroup
}

func (p slowParent) Err() error {
	p.gate.Wait()
	return p.Context.Err()
}

func TestUnlockDoesNotWaitForAContextThatIsBeingMade(t *testing.T) {
	inBubble(t, func(t *testing.T, server *redlatchtest.Embedded) {
		request, cancel := context.WithCancel(t.Context())
		parent := slowParent{request, new(sync.WaitGroup)}
		h := locktest.Lock(t, parent, server.Client().Mutex("x"))
		cancel()
		parent.gate.Add(1)
		made := make(chan context.Context)
		go func() { made <- h.Context() }()
		synctest.Wait()

		locktest.Must(t, h.Unlock())
		locktest.Lock(t, t.Context(), server.Client().Mutex("x"))
		parent.gate.Done()
		ctx := <-made
		locktest.Is(t, ctx.Err(), context.Canceled)
		if ctx != h.Context() {
			t.Error("the hold has two contexts")
		}
	})
}

// pooledParent is a web framework's context, which serves one request after another.
type pooledParent struct{ context.Context }

func TestContextEndsWithItsRequestThoughTheParentServesAnother(t *testing.T) {
	inBubble(t, func(t *testing.T, server *redlatchtest.Embedded) {
		request, cancel := context.WithCancel(t.Context())
		parent := &pooledParent{request}
		h := locktest.Lock(t, parent, server.Client().Mutex("x"))
		cancel()
		parent.Context = t.Context()
		locktest.Is(t, h.Context().Err(), context.Canceled)
	})
}

func TestRevocationThatComesWithATransferIsNotTheContextsCause(t *testing.T) {
	inBubble(t, func(t *testing.T, server *redlatchtest.Embedded) {
		h := locktest.Lock(t, t.Context(), server.Client().Mutex("x"))
		_, err := server.Client().Revoke(t.Context(), "x", "a deploy") // The hold is too young to be listening.
		locktest.Must(t, err)
		_, err = h.Transfer(t.Context())
		locktest.Must(t, err)
		locktest.Is(t, context.Cause(h.Context()), redlatch.ErrNotHeld)
	})
}
