package redlatch

import (
	"context"

	"github.com/redlatch/redlatch/internal/client"
	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/driver"
	"github.com/redlatch/redlatch/internal/once"
	"github.com/redlatch/redlatch/internal/seam"
)

func init() {
	seam.NewClient = func(drivers []driver.Driver, quorum bool, opts any) (any, error) {
		return newClient(drivers, quorum, opts.([]ClientOption))
	}
	seam.Forfeit = func(client any, name string) {
		c := client.(*Client).client
		c.Engine.Step(c.Prefix+name, core.Forfeit{})
	}
	seam.AsProcess = func(host string, pid int) any {
		return ClientOption(func(c *config) { c.Host, c.PID = host, pid })
	}
	seam.WithoutWaiting = func(election any) any {
		once := *election.(*Election)
		once.lock.opts = once.lock.opts.with(Wait(0))
		return &once
	}
	seam.WaitInside = func(client any, owners []string) {
		client.(*Client).client.WaitInside(owners)
	}
	seam.ListQueues = func(f func(name string, queue any)) any {
		return ListOption(func(l *listing) { l.onQueue = f })
	}
	seam.Forget = func(ctx context.Context, locks any, name, reason string) (bool, error) {
		o := locks.(*Client).newOnce(name, once.Policy{}, checkReason(name, reason), nil)
		return o.forget(ctx, client.Forgetting{AsRemedy: true, Reason: reason})
	}
	seam.Expel = func(hold any) bool { return hold.(*Hold).hold.Expel() }
}
