package main

import (
	"context"
	"strconv"
	"sync"
	"time"

	"github.com/redlatch/redlatch/internal/testbed"
)

// admit starts requests at even intervals until the job ends, however many are still under way.
func (w *worker) admit() {
	var requests sync.WaitGroup
	defer requests.Wait()
	// The sleeper wakes through the network poller, as a server does for a request.
	var sleeper testbed.Sleeper
	defer sleeper.Close()
	start := w.now()
	for n := 0; w.ctx.Err() == nil; n++ {
		due := start + time.Duration(n)*time.Second/time.Duration(w.arrivals)
		w.note(sleeper.Sleep(due - w.now()))
		requests.Go(func() { w.request(n, due) })
	}
}

// request runs one cycle on a name of its own. Its latency counts from the moment at which it was
// due until it has unlocked, so a stall counts against every request that the stall has delayed.
func (w *worker) request(n int, due time.Duration) {
	// A common parent would have all requests contend for its mutex.
	ctx, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	h, err := w.client.lock(ctx, w.name+":"+strconv.Itoa(n), false)
	if err == nil {
		err = w.client.unlock(ctx, h)
	}
	w.record(due, w.now(), err == nil)
	w.note(err)
}
