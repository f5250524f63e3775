package main

import (
	"context"
	"fmt"
	"time"
)

// A job is one run of one contender.
type job struct {
	workload
	servers  endpoints
	setting  string
	name     string // the start of the locks' names; no other job uses it
	warmUp   time.Duration
	duration time.Duration
	retry    time.Duration // a tuned poller's mean pause, for each goroutine and server

	// begin is called just before the measured window and end just after it, while the load runs.
	begin, end func()
}

func (j job) lockName(i int) string { return fmt.Sprintf("%s:%d", j.name, i) }

// firstName is for the cycle with which a worker opens its connections.
func (j job) firstName(worker int) string { return j.lockName(worker) + ":first" }

// grace bounds each of the waits for workers, before and after the window.
const grace = 3 * time.Second

// A tally is what a contender's process saw of a job.
type tally struct {
	elapsed  time.Duration // the window's length
	cycles   []int         // for each worker, the locks it got in the window
	waits    *histogram    // cut to the window, so one that never ended counts too
	spent    spending      // zero for Redisson
	overlaps int           // entries beside a conflicting holder, in the warm-up too
	failure  error         // the first call that failed or hung
}

// A spending is what a whole process has used.
type spending struct {
	cpu                time.Duration
	allocations, bytes uint64
}

// A client is what one process of a service would have: its own connections and state.
type client struct {
	lock   func(ctx context.Context, name string, read bool) (held, error)
	unlock func(context.Context, held) error
	shares bool // lock lets readers, and those with permits, in together
	close  func()
}

// held is whatever a library returns for a lock that it has taken. It must be a pointer, a
// channel or a function, because an interface holds those without an allocation.
type held any
