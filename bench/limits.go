package main

import (
	"context"
	"sync"
	"time"
)

// limits do only what no lock could leave out. A workload has at most one. That of
// one goroutine is a peer: redislock, which adds next to nothing to its two round trips.
var limits = []contender{
	{library: "limit", setting: "channel", role: limit, open: openChannels,
		enters: func(w workload) bool { return w.names > 0 && w.kind != readWrite && !changesClientEachCycle(w) }},
	{library: "limit", setting: "rwmutex", role: limit, open: openRWMutex,
		enters: func(w workload) bool { return w.kind == readWrite }},
	{library: "limit", setting: "blpop", role: limit, open: openToken, enters: changesClientEachCycle},
	{library: "limit", setting: "batcher", role: limit, open: openBatcher,
		enters: func(w workload) bool { return w.names == 0 && w.workers() > 1 && closedLoop(w) }},
	{library: "limit", setting: "nolock", role: limit, open: openNoLock,
		enters: func(w workload) bool { return !closedLoop(w) }},
}

var limitLabels = map[string]string{
	"channel": "a Go channel", "rwmutex": "`sync.RWMutex`", "blpop": "`BLPOP`", "batcher": "a bare batcher", "nolock": "the load alone",
}

// changesClientEachCycle reports whether a lock that starves nobody has to pass through Redis after each section.
func changesClientEachCycle(w workload) bool {
	return w.names == 1 && (w.goroutines == 1 || w.kind == fair || w.section >= time.Millisecond)
}

// openChannels has a Go channel for each name, and no Redis.
func openChannels(j job) (client, error) {
	room := 1
	if j.kind == semaphore {
		room = permits
	}
	byName, others := make(map[string]chan struct{}, j.names), make(chan struct{}, room)
	for i := range j.names {
		byName[j.lockName(i)] = make(chan struct{}, room)
	}
	return client{
		lock: func(_ context.Context, name string, _ bool) (held, error) {
			channel, listed := byName[name]
			if !listed {
				channel = others
			}
			channel <- struct{}{}
			return channel, nil
		},
		unlock: func(_ context.Context, h held) error {
			<-h.(chan struct{})
			return nil
		},
		shares: true,
		close:  func() {},
	}, nil
}

// openRWMutex has one sync.RWMutex for all names, and no Redis.
func openRWMutex(job) (client, error) {
	var mu sync.RWMutex
	return client{
		lock: func(_ context.Context, _ string, read bool) (held, error) {
			var side sync.Locker = &mu
			if read {
				side = mu.RLocker()
			}
			side.Lock()
			return side, nil
		},
		unlock: func(_ context.Context, h held) error {
			h.(sync.Locker).Unlock()
			return nil
		},
		shares: true,
		close:  func() {},
	}, nil
}

// openToken passes one token through a list, for all names. It has no lease and no owner.
func openToken(j job) (client, error) {
	// BLPOP cannot be cancelled, so the token has to go round after the job's context has ended.
	ctx, nodes := context.Background(), j.servers.connect(j.workers())
	pass := func(context.Context, held) error { return nodes[0].RPush(ctx, j.name, "token").Err() }
	err := pass(ctx, nil)
	if err != nil {
		nodes.close()
		return client{}, err
	}
	return client{
		lock:   func(context.Context, string, bool) (held, error) { return nil, nodes[0].BLPop(ctx, 0, j.name).Err() },
		unlock: pass,
		close:  nodes.close,
	}, nil
}

func openNoLock(job) (client, error) {
	return client{
		lock:   func(context.Context, string, bool) (held, error) { return nil, nil },
		unlock: func(context.Context, held) error { return nil },
		close:  func() {},
	}, nil
}
