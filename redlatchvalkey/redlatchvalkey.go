// Package redlatchvalkey makes redlatch's locks on a valkey-go client. They are the same locks
// as on go-redis, so that processes on either client exclude and wake each other.
//
// It is a module of its own, and must have the same version as redlatch.
package redlatchvalkey

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/valkey-io/valkey-go"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/driver"
	"github.com/redlatch/redlatch/internal/seam"
)

// New is [redlatch.New] for a valkey-go client of a server, a Sentinel group or a cluster. It does
// no I/O, and never closes the client.
//
// Locks use the client's connections for blocking commands, of which BlockingPoolSize must leave them
// a dozen for each primary.
func New(client valkey.Client, opts ...redlatch.ClientOption) (*redlatch.Client, error) {
	return newClient([]valkey.Client{client}, false, opts)
}

// NewQuorum is [redlatch.NewQuorum] for valkey-go clients.
func NewQuorum(nodes []valkey.Client, opts ...redlatch.ClientOption) (*redlatch.Client, error) {
	return newClient(nodes, true, opts)
}

func newClient(clients []valkey.Client, quorum bool, opts []redlatch.ClientOption) (*redlatch.Client, error) {
	var drivers []driver.Driver
	for i, client := range clients {
		if v := reflect.ValueOf(client); client == nil || v.Kind() == reflect.Pointer && v.IsNil() {
			return nil, invalid("the valkey-go client is nil")
		}
		d := driver.Single(newNode(client, nil), func() string { return addresses(client) })
		if client.Mode() == valkey.ClientModeCluster {
			d = newCluster(client)
		}
		if j := slices.IndexFunc(drivers, func(other driver.Driver) bool { return other.Name() == d.Name() }); j >= 0 {
			return nil, invalid("nodes %d and %d of the quorum are the same server", j+1, i+1)
		}
		drivers = append(drivers, d)
	}
	locks, err := seam.NewClient(drivers, quorum, opts)
	return locks.(*redlatch.Client), err
}

func invalid(format string, args ...any) error {
	return &redlatch.Error{Err: fmt.Errorf("%w: %s", redlatch.ErrInvalid, fmt.Sprintf(format, args...))}
}
