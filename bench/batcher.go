package main

import (
	"context"
	"fmt"

	"github.com/redis/go-redis/v9"
)

// This file has the limit for different names: redlatch's scripts for an uncontended mutex, sent in
// pipelines through go-redis. It has no lease to renew, no context, no retry and no restart guard.

const (
	// With two senders for a server, the server runs one pipeline while the client prepares the other.
	sendersPerServer = 2
	callsPerPipeline = 128
)

// A batcher sends the calls for one server.
type batcher struct {
	node      *redis.Client
	inCluster bool
	scripts   [2]any // their digests, by verb
	calls     chan *batchedLock
}

type verb int

const (
	acquire verb = iota
	release
)

// A batchedLock is a name, with all that its calls need made once. It has one call under way at most.
type batchedLock struct {
	batcher *batcher
	keys    [2]any
	verb    verb
	done    chan error
}

// batchedOwner is as long as an owner of redlatch's.
const batchedOwner = "00000000-0000-4000-8000-000000000000:033003300100100000:10000@localhost"

var verbArgs = [2][]any{acquire: {"acquire", "30000", batchedOwner}, release: {"release", batchedOwner}}

func openBatcher(j job) (client, error) {
	ctx, stop := context.WithCancel(context.Background())
	nodes := j.servers.connect(0)
	closeAll := func() {
		stop()
		nodes.close()
	}
	batchers := map[*redis.Client]*batcher{}
	byName := map[string]*batchedLock{}
	for i := range j.workers() {
		for _, name := range []string{j.lockName(i), j.firstName(i)} {
			node, err := nodeFor(ctx, nodes[0], name)
			if err == nil && batchers[node] == nil {
				batchers[node], err = startBatcher(ctx, node, j)
			}
			if err != nil {
				closeAll()
				return client{}, err
			}
			byName[name] = &batchedLock{batcher: batchers[node], keys: [2]any{name, name + "{" + name + "}:redlatch:waiters"}, done: make(chan error, 1)}
		}
	}
	return client{
		lock: func(_ context.Context, name string, _ bool) (held, error) {
			l := byName[name]
			return l, l.call(acquire)
		},
		unlock: func(_ context.Context, h held) error { return h.(*batchedLock).call(release) },
		close:  closeAll,
	}, nil
}

func nodeFor(ctx context.Context, rdb redis.UniversalClient, key string) (*redis.Client, error) {
	if shards, isCluster := rdb.(*redis.ClusterClient); isCluster {
		return shards.MasterForKey(ctx, key)
	}
	return rdb.(*redis.Client), nil
}

func (l *batchedLock) call(v verb) error {
	l.verb = v
	l.batcher.calls <- l
	return <-l.done
}

func startBatcher(ctx context.Context, node *redis.Client, j job) (*batcher, error) {
	b := &batcher{node: node, inCluster: j.topology == cluster, calls: make(chan *batchedLock, j.workers())}
	sources, err := loneScripts()
	if err != nil {
		return nil, err
	}
	for v, source := range sources {
		b.scripts[v], err = node.ScriptLoad(ctx, source).Result()
		if err != nil {
			return nil, err
		}
	}
	for range sendersPerServer {
		go b.send(ctx)
	}
	return b, nil
}

// send takes the calls that have gathered and sends them together, until ctx ends.
func (b *batcher) send(ctx context.Context) {
	var byVerb [2][]*batchedLock
	for {
		select {
		case l := <-b.calls:
			byVerb[l.verb] = append(byVerb[l.verb], l)
		case <-ctx.Done():
			return
		}
	gather:
		for range callsPerPipeline - 1 {
			select {
			case l := <-b.calls:
				byVerb[l.verb] = append(byVerb[l.verb], l)
			default:
				break gather
			}
		}
		b.exchange(ctx, byVerb)
		byVerb = [2][]*batchedLock{byVerb[acquire][:0], byVerb[release][:0]}
	}
}

func (b *batcher) exchange(ctx context.Context, byVerb [2][]*batchedLock) {
	pipeline := b.node.Pipeline()
	runs := make([][]*batchedLock, 0, callsPerPipeline)
	for _, calls := range byVerb {
		// A cluster refuses a script with keys in several slots.
		length := len(calls)
		if b.inCluster {
			length = 1
		}
		for ; len(calls) > 0; calls = calls[length:] {
			runs = append(runs, calls[:length])
			_ = pipeline.Process(ctx, b.command(ctx, calls[:length])) // It only queues the command.
		}
	}
	commands, _ := pipeline.Exec(ctx) // Each command has its own error.
	for i, run := range runs {
		replies, err := repliesTo(commands[i])
		for k, l := range run {
			if err == nil && replies[k] < 1 {
				err = fmt.Errorf("the script answered %d for %s", replies[k], l.keys[0])
			}
			l.done <- err
		}
	}
}

// command returns one call of a script for locks that have the same verb.
func (b *batcher) command(ctx context.Context, run []*batchedLock) redis.Cmder {
	v := run[0].verb
	args := append(make([]any, 0, 4+5*len(run)), "evalsha", b.scripts[v], 2*len(run))
	for _, l := range run {
		args = append(args, l.keys[:]...)
	}
	if b.inCluster {
		args = append(args, "cluster")
	} else {
		args = append(args, "single")
	}
	for range run {
		args = append(args, verbArgs[v]...)
	}
	if len(run) == 1 {
		return redis.NewIntCmd(ctx, args...) // The reply to a single call is not in an array.
	}
	return redis.NewIntSliceCmd(ctx, args...)
}

func repliesTo(command redis.Cmder) ([]int64, error) {
	if single, ok := command.(*redis.IntCmd); ok {
		return []int64{single.Val()}, single.Err()
	}
	return command.(*redis.IntSliceCmd).Result()
}
