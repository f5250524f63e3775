package main

import (
	"context"
	"crypto/tls"
	"net"
	"slices"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/redlatchvalkey"
)

func (n nodes) redlatch() (*redlatch.Client, error) {
	if len(n) > 1 {
		return redlatch.NewQuorum(n)
	}
	return redlatch.New(n[0])
}

func openRedlatch(j job) (client, error) {
	nodes := j.servers.connect(0)
	locks, err := nodes.redlatch()
	if err != nil {
		nodes.close()
		return client{}, err
	}
	return clientOf(j, locks, nodes.close), nil
}

func openRedlatchOnValkeyGo(j job) (client, error) {
	seeds := [][]string{j.servers.addrs}
	if j.topology != cluster {
		seeds = slices.Collect(slices.Chunk(j.servers.addrs, 1))
	}
	var nodes []valkey.Client
	closeAll := func() {
		for _, node := range nodes {
			node.Close()
		}
	}
	for _, addrs := range seeds {
		node, err := valkey.NewClient(valkey.ClientOption{
			InitAddress: addrs,
			DialCtxFn: func(ctx context.Context, addr string, _ *net.Dialer, _ *tls.Config) (net.Conn, error) {
				return j.servers.dial(ctx, "tcp", addr)
			},
		})
		if err != nil {
			closeAll()
			return client{}, err
		}
		nodes = append(nodes, node)
	}
	open := func() (*redlatch.Client, error) { return redlatchvalkey.New(nodes[0]) }
	if len(nodes) > 1 {
		open = func() (*redlatch.Client, error) { return redlatchvalkey.NewQuorum(nodes) }
	}
	locks, err := open()
	if err != nil {
		closeAll()
		return client{}, err
	}
	return clientOf(j, locks, closeAll), nil
}

func clientOf(j job, locks *redlatch.Client, closeRedis func()) client {
	opts := map[kind][]redlatch.Option{
		fenced: {redlatch.Fenced()}, fair: {redlatch.Fair()}, leased: {redlatch.Lease(30 * time.Second)}, capped: {redlatch.MaxHold(time.Minute)},
	}[j.kind]
	return client{
		lock: func(ctx context.Context, name string, read bool) (held, error) {
			switch {
			case read:
				return locks.RWMutex(name).Reader().Lock(ctx)
			case j.kind == readWrite:
				return locks.RWMutex(name).Writer().Lock(ctx)
			case j.kind == semaphore:
				return locks.Semaphore(name, permits).Lock(ctx)
			}
			return locks.Mutex(name, opts...).Lock(ctx)
		},
		unlock: func(_ context.Context, h held) error { return h.(*redlatch.Hold).Unlock() },
		shares: true,
		close: func() {
			_ = locks.Close()
			closeRedis()
		},
	}
}
