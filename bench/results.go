package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/redlatch/redlatch"
)

// This file measures how long the server is held up when many callers find a Once's largest result at once.

var resultColumns = []string{"Callers", "Until all have it", "Longest script", "Slowest PING meanwhile"}

func (s scale) findingResults(callers, names int) []string {
	result := []byte(strings.Repeat("v", 1<<20))
	locks, admin, all := s.client(), s.deployment.servers[0].Admin(), numbered(names)
	find := func(i int) error {
		// A single attempt shares no ask with other callers.
		_, err := locks.Once(all[i%names], time.Hour, redlatch.Wait(0)).Value(s.ctx, func(context.Context) ([]byte, error) { return result, nil })
		return err
	}
	for i := range names {
		must(s.t, find(i))
	}

	longestScript, start := s.timeScripts(), time.Now()
	var finders errgroup.Group
	for i := range callers {
		finders.Go(func() error { return find(i) })
	}
	found := make(chan error, 1)
	go func() { found <- finders.Wait() }()
	var slowest time.Duration
	for len(found) == 0 {
		sent := time.Now()
		must(s.t, admin.Ping(s.ctx).Err())
		slowest = max(slowest, time.Since(sent))
	}
	must(s.t, <-found)
	return []string{fmt.Sprint(callers), span(time.Since(start)), "≤ " + span(longestScript()), span(slowest)}
}
