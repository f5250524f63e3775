//go:build chaos && linux

package chaos

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/internal/testbed"
	"github.com/redlatch/redlatch/test/chaos/plan"
)

// A lossKind is a way in which Redis forgets locks.
type lossKind string

const (
	restart  lossKind = "restart"
	flush    lossKind = "flush"
	eviction lossKind = "eviction"
)

const emptyRestart = "empty restart of the primary"

// Clients notice a new eviction policy within five seconds, and a waiter hears of it when it
// next asks, within one more. An eviction before that is outside the promise.
const policyNotice = 6100 * time.Millisecond

var losses = []fault{
	// A replica then copies the empty data set, since nothing promotes it in so short a time.
	{name: emptyRestart, loss: restart, on: []plan.Topology{plan.Standalone, plan.Address, plan.Sentinel, plan.Cluster}, inject: func(s *site) func() {
		s.victims()[0].Restart()
		if s.cluster != nil {
			return s.cluster.Settle
		}
		return func() {}
	}},
	{name: "restart from RDB", loss: restart, on: []plan.Topology{plan.Standalone, plan.Quorum}, inject: func(s *site) func() {
		pick(s, s.servers).RestartFromSnapshot(s.upTo(plan.Lease / 2))
		return func() {}
	}},
	{name: "restart of a quorum's node", loss: restart, on: []plan.Topology{plan.Quorum}, inject: func(s *site) func() {
		server := pick(s, s.servers)
		server.Kill()
		return server.Restart
	}},
	{name: "restart of a quorum's majority", loss: restart, on: []plan.Topology{plan.Quorum}, inject: func(s *site) func() {
		for _, i := range s.Perm(len(s.servers))[:2] {
			s.servers[i].Restart()
		}
		return func() {}
	}},
	{name: "flush", loss: flush, inject: func(s *site) func() {
		command, mode := pick(s, []string{"flushall", "flushdb"}), pick(s, []string{"sync", "async"})
		for _, server := range s.victims() {
			must(s.t, server.Admin().Do(s.t.Context(), command, mode).Err())
		}
		return func() {}
	}},
	{
		name: "eviction", loss: eviction,
		prepare: func(s *site) {
			// The first may take the marker too. The second takes the locks, whose leases are short, and spares it.
			s.configure("maxmemory-policy", pick(s, []string{"volatile-lru", "volatile-ttl"}))
			time.Sleep(policyNotice)
		},
		inject: func(s *site) func() {
			for _, server := range s.victims() {
				s.evictALock(server)
			}
			return func() { s.configure("maxmemory-policy", "noeviction") }
		},
	},
}

// victims returns the servers that are to lose data: the primary, or on a cluster one that has
// a slow lock, or any number of a quorum's nodes.
func (s *site) victims() (servers []*testbed.Server) {
	switch {
	case s.pair != nil:
		return []*testbed.Server{s.pair.Primary}
	case s.sentinel != nil:
		return []*testbed.Server{s.sentinel.Primary}
	case s.cluster != nil:
		return []*testbed.Server{s.cluster.Owner(plan.Name(s.anyKind(), true))}
	}
	for _, i := range s.Perm(len(s.servers))[:1+s.IntN(len(s.servers))] {
		servers = append(servers, s.servers[i])
	}
	return servers
}

// evictALock limits the server's memory and fills it as a cache would, until the server
// reports that it has evicted the key of a slow lock. That key exists only while it is held.
func (s *site) evictALock(server *testbed.Server) {
	const room, entrySize = 512 << 10, 32 << 10
	ctx, admin := s.t.Context(), server.Admin()
	must(s.t, admin.ConfigSet(ctx, "notify-keyspace-events", "Ee").Err())
	subscription := admin.Subscribe(ctx, "__keyevent@0__:evicted")
	defer subscription.Close()
	_, err := subscription.Receive(ctx)
	must(s.t, err)
	evicted := subscription.Channel(redis.WithChannelSize(1 << 16))

	used, err := strconv.Atoi(admin.InfoMap(ctx, "memory").Item("Memory", "used_memory"))
	must(s.t, err)
	must(s.t, admin.ConfigSet(ctx, "maxmemory", strconv.Itoa(used+room)).Err())

	tag, entry := s.tagOn(server), strings.Repeat("x", entrySize)
	var cached []string
	testbed.Eventually(s.t, plan.Patience, server.Addr+" to evict a lock", func() bool {
		for len(evicted) > 0 {
			key := (<-evicted).Payload
			if strings.HasPrefix(key, plan.Name("", true)) && !strings.Contains(key, "{") {
				return true
			}
		}
		for range 8 {
			key := fmt.Sprintf("cache:{%s}:%d", tag, len(cached))
			cached = append(cached, key)
			// The clients' buffers may take all the room for a moment.
			err := admin.Set(ctx, key, entry, time.Minute).Err()
			if !redis.HasErrorPrefix(err, "OOM") {
				must(s.t, err)
			}
		}
		return false
	})
	must(s.t, admin.ConfigSet(ctx, "maxmemory", "0").Err())
	if len(cached) > 0 {
		must(s.t, admin.Del(ctx, cached...).Err())
	}
}

// tagOn returns a hash tag whose keys the server accepts.
func (s *site) tagOn(server *testbed.Server) string {
	for n := 0; ; n++ {
		if tag := strconv.Itoa(n); s.cluster == nil || s.cluster.Owner(tag) == server {
			return tag
		}
	}
}
