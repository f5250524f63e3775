//go:build chaos && linux && !released

package main

import (
	"context"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/test/chaos/history"
)

// This file has what sets today's version apart from every released one.

func init() {
	impatience = nil
	countReclaims = func(journal *history.Journal) redlatch.ClientOption {
		return redlatch.WithObserver(redlatch.ObserverFunc(func(_ context.Context, e redlatch.Event) {
			if e.Type == redlatch.EventReclaim {
				journal.Reclaims.Add(1)
			}
		}))
	}
}
