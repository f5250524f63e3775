//go:build chaos && linux && !released

package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/redlatchvalkey"
	"github.com/redlatch/redlatch/test/chaos/plan"
)

func init() {
	onValkeyGo = func(p plan.Plan, opts []redlatch.ClientOption) (*redlatch.Client, error) {
		switch p.Topology {
		case plan.Sentinel:
			return redlatchvalkey.New(dialValkey(p, valkey.ClientOption{InitAddress: p.Addrs, Sentinel: valkey.SentinelOption{MasterSet: p.Primary}}), opts...)
		case plan.Cluster:
			return redlatchvalkey.New(dialValkey(p, valkey.ClientOption{InitAddress: p.Addrs}), opts...)
		case plan.Quorum:
			var nodes []valkey.Client
			for i := range p.Addrs {
				nodes = append(nodes, dialValkey(p, valkey.ClientOption{InitAddress: p.Addrs[i : i+1], ForceSingleClient: true}))
			}
			return redlatchvalkey.NewQuorum(nodes, opts...)
		}
		return redlatchvalkey.New(dialValkey(p, valkey.ClientOption{InitAddress: p.Addrs[:1], ForceSingleClient: true}), opts...)
	}
}

// dialValkey waits out a fault, since valkey-go connects when its client is made.
func dialValkey(p plan.Plan, o valkey.ClientOption) valkey.Client {
	o.DisableCache = true
	o.DialCtxFn = func(ctx context.Context, addr string, dialer *net.Dialer, _ *tls.Config) (net.Conn, error) {
		return dialer.DialContext(ctx, "tcp", cmp.Or(p.Proxies[addr], addr))
	}
	for began := time.Now(); ; time.Sleep(100 * time.Millisecond) {
		client, err := valkey.NewClient(o)
		if err == nil {
			return client
		} else if time.Since(began) > plan.Patience {
			must(err)
		}
	}
}
