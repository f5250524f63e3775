package combined

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	_ "time/tzdata" // The machine may have no zones of its own.

	"github.com/robfig/cron/v3"

	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/redlatchtest"
)

func TestThreeHostsWithSkewedClocksRunEachTickOnceForAYear(t *testing.T) {
	t.Parallel()
	for _, expression := range []string{
		"CRON_TZ=Europe/London 0 0 * * *",
		"CRON_TZ=America/New_York 30 1,2 * * 0",      // One of these times comes twice in autumn, and the other not at all in spring.
		"CRON_TZ=Australia/Lord_Howe 0,1 9 1,31 * *", // Its clocks move by half an hour, and the gaps are a minute to a month long.
	} {
		t.Run(expression, func(t *testing.T) {
			inBubble(t, func(t *testing.T, server *redlatchtest.Embedded) {
				schedule, err := cron.ParseStandard(expression)
				locktest.Must(t, err)
				var ticks []time.Time
				began := time.Now().Add(time.Hour)
				for tick := schedule.Next(began); tick.Before(began.AddDate(1, 0, 0)); tick = schedule.Next(tick) {
					ticks = append(ticks, tick)
				}

				// Any of the hosts may miss a tick, but not all three. So each is the only one at times.
				r, callers := rand.New(rand.NewPCG(1, 0)), make([]int, len(ticks))
				for i := range callers {
					callers[i] = 1 + r.IntN(0b111)
				}
				runs := make([]atomic.Int32, len(ticks))
				var hosts sync.WaitGroup
				for host, skew := range []time.Duration{-14 * time.Second, 0, 40 * time.Second} {
					job := server.Client().OnceEach("job", schedule)
					hosts.Go(func() {
						for i, tick := range ticks {
							if callers[i]&(1<<host) == 0 {
								continue
							}
							time.Sleep(time.Until(tick.Add(skew)))
							if _, err := job.Do(t.Context(), func(context.Context) error { runs[i].Add(1); return nil }); err != nil {
								t.Error(err)
							}
						}
					})
				}
				hosts.Wait()
				for i, tick := range ticks {
					equal(t, "the number of runs at "+tick.String(), runs[i].Load(), 1)
				}
				equal(t, "whether there were enough ticks", len(ticks) > 30, true)
			})
		})
	}
}
