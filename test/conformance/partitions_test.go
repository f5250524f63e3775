package conformance

import (
	"context"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
)

func partitionsAreShared(w *world) {
	const n = 11
	partitions := w.client().Partitions(name, n)
	if w.deployment.isQuorum() {
		locktest.Is(w, partitions.Run(w.Context(), func(context.Context, int) error { return nil }), redlatch.ErrInvalid)
		_, err := partitions.Owners(w.Context())
		locktest.Is(w, err, redlatch.ErrInvalid)
		return
	}
	fleet := locktest.NewFleet(w, name, n)
	settles := func(mustMove int, members ...*locktest.Member) {
		w.Helper()
		work, moved := fleet.Even(members...)
		if moved != mustMove {
			w.Errorf("%d partitions have moved, want %d", moved, mustMove)
		}
		owners, err := partitions.Owners(w.Context())
		locktest.Must(w, err)
		for i, work := range work {
			if owners[i].Label != work.Member.Label {
				w.Errorf("Owners gives partition %d to %q, and %q works on it", i, owners[i].Label, work.Member.Label)
			}
		}
	}
	a := fleet.Join(w.client(), "a")
	settles(n, a)
	b := fleet.Join(w.client(), "b")
	settles(5, a, b)
	c := fleet.Join(w.client(), "c")
	settles(3, a, b, c)
	fleet.Leave(a)
	settles(4, b, c)

	err := w.client().Partitions(name, n+1).Run(w.Context(), func(context.Context, int) error { return nil })
	locktest.Is(w, err, redlatch.ErrWrongKind)

	fleet.Leave(b)
	fleet.Leave(c)
	owners, err := partitions.Owners(w.Context())
	locktest.Must(w, err)
	for i, owner := range owners {
		if owner.Owner != "" {
			w.Errorf("partition %d is still held by %q", i, owner.Label)
		}
	}
}
