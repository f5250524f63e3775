package redlatch

import (
	"context"

	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/driver"
	"github.com/redlatch/redlatch/internal/seam"
)

func init() {
	seam.NewClient = func(drivers []driver.Driver, quorum bool, opts any) (any, error) {
		return newClient(drivers, quorum, opts.([]ClientOption))
	}
	seam.Forfeit = func(client any, name string) {
		c := client.(*Client)
		c.engine.Step(c.prefix+name, core.Forfeit{})
	}
	seam.AsProcess = func(host string, pid int) any {
		return ClientOption(func(c *config) { c.host, c.pid = host, pid })
	}
	seam.WithoutWaiting = func(election any) any {
		once := *election.(*Election)
		Wait(0)(&once.lock.opts)
		return &once
	}
	seam.WaitInside = func(client any, owners []string) {
		client.(*Client).nodes[0].WaitInside(owners) // A quorum has no queues.
	}
	seam.ListQueues = func(f func(name string, queue any)) any {
		return ListOption(func(l *listing) { l.onQueue = f })
	}
	seam.Expel = func(hold any) bool {
		s := hold.(*Hold).state
		call := s.client.engine.NewCall()
		return s.await(context.Background(), call, core.Expel{Waiter: &call.Waiter, Hold: &s.core}) == nil
	}
}
