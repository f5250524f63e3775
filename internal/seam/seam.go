// Package seam lets this project's other packages do what the public API has no use for. The
// root package sets each function. A client is a *redlatch.Client, and a hold a *redlatch.Hold.
package seam

import (
	"context"

	"github.com/redlatch/redlatch/internal/driver"
)

var (
	// NewClient returns a client on drivers. opts is a []redlatch.ClientOption.
	NewClient func(drivers []driver.Driver, quorum bool, opts any) (client any, err error)

	// AsProcess returns a redlatch.ClientOption with which a client's owners name another host and process.
	AsProcess func(host string, pid int) any

	// WithoutWaiting returns a copy of a *redlatch.Election whose campaigns each make one attempt.
	WithoutWaiting func(election any) any

	// WaitInside has a client tell, in each queue that it joins, that it runs inside the holds of these owners.
	WaitInside func(client any, owners []string)

	// ListQueues returns a redlatch.ListOption with which List calls f before it yields a lock.
	// queue is a []store.Waiter, in the order of the lock's Status.Queue.
	ListQueues func(f func(name string, queue any)) any

	// Forget is redlatch.Once.Forget for somebody who does not know the work's period. It is recorded as a break is.
	Forget func(ctx context.Context, client any, name, reason string) (forgotten bool, err error)

	// Expel makes a hold get lost if it is a reader that shares its owner with others, and
	// reports whether it has. If not, nobody will come to share it.
	Expel func(hold any) bool

	// Forfeit makes all of a client's holds on a lock get lost, and tells Redis nothing.
	Forfeit func(client any, name string)
)
