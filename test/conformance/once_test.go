package conformance

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
)

func runsAreFoundAndForgotten(w *world) {
	ctx, keep := w.Context(), redlatch.KeepFailure(time.Hour)
	runner, other := w.client().Once(name, time.Hour, keep), w.client().Once(name, time.Hour)
	fails := func(context.Context) ([]byte, error) { return nil, errors.New("the work failed") }
	_, _ = runner.Value(ctx, fails)
	_, err := other.Value(ctx, fails)
	if w.deployment.isQuorum() {
		locktest.Is(w, err, redlatch.ErrInvalid)
		return
	}
	locktest.Is(w, err, redlatch.ErrFailed)

	// A large result is read in another way than a small one.
	for _, want := range []string{"small", strings.Repeat("large", 20_000)} {
		forgotten, err := other.Forget(ctx)
		locktest.Must(w, err)
		_, err = runner.Value(ctx, func(context.Context) ([]byte, error) { return []byte(want), nil })
		locktest.Must(w, err)
		found, err := other.Value(ctx, fails)
		locktest.Must(w, err)
		status, err := other.Peek(ctx)
		locktest.Must(w, err)
		if !forgotten || string(found) != want || string(status.Value) != want {
			w.Errorf("Forget reports %v; then a call finds %.9q and Peek %.9q, want %.9q", forgotten, found, status.Value, want)
		}
	}
}
