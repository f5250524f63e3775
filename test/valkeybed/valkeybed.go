// Package valkeybed makes valkey-go clients for the tests' servers.
package valkeybed

import (
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/valkey-io/valkey-go"

	"github.com/redlatch/redlatch/internal/locktest"
)

// New returns a client that is closed on cleanup.
func New(t testing.TB, o valkey.ClientOption) valkey.Client {
	t.Helper()
	o.DisableCache = o.DisableCache || o.AlwaysRESP2 // valkey-go's cache needs RESP3.
	// With the default sizes each connection takes over a megabyte, which is slow under the race detector.
	o.ReadBufferEachConn, o.WriteBufferEachConn, o.RingScaleEachConn = 4096, 4096, 6
	client, err := valkey.NewClient(o)
	locktest.Must(t, err)
	t.Cleanup(client.Close)
	return client
}

// Like returns the options for what a go-redis client of one server reaches.
func Like(rdb *redis.Client) valkey.ClientOption {
	o := rdb.Options()
	return valkey.ClientOption{
		InitAddress: []string{o.Addr}, ForceSingleClient: true,
		Username: o.Username, Password: o.Password, TLSConfig: o.TLSConfig, SelectDB: o.DB,
	}
}
