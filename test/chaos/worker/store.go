//go:build chaos && linux

package main

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

// The store keeps two counters for each lock. A holder reads them, works, and
// writes back one more, whether or not it still has the lock. "fenced" refuses a
// token below the highest that it has seen, and "blind" takes any write. A
// counter that is below its number of writes has lost updates.
var (
	readCounters = redis.NewScript(`
		local c = redis.call('hmget', KEYS[1], 'token', 'fenced', 'blind')
		if tonumber(ARGV[1]) > (tonumber(c[1]) or 0) then
			redis.call('hset', KEYS[1], 'token', ARGV[1])
		end
		return {tonumber(c[2]) or 0, tonumber(c[3]) or 0}`)
	writeCounters = redis.NewScript(`
		if redis.call('hget', KEYS[1], 'token') == ARGV[1] then
			redis.call('hset', KEYS[1], 'fenced', ARGV[2])
			redis.call('hincrby', KEYS[1], 'fenced-writes', 1)
		end
		redis.call('hset', KEYS[1], 'blind', ARGV[3])
		return redis.call('hincrby', KEYS[1], 'blind-writes', 1)`)
)

// update adds one to the lock's counters, with work between reading and writing.
func (w *worker) update(name string, token int64, work func()) {
	ctx, keys := context.Background(), []string{"counters:" + name}
	values, err := readCounters.Run(ctx, w.store, keys, token).Int64Slice()
	must(err)
	work()
	must(writeCounters.Run(ctx, w.store, keys, token, values[0]+1, values[1]+1).Err())
}

// post leaves a ticket for any worker.
func (w *worker) post(name, ticket string, token int64) {
	must(w.store.RPush(context.Background(), "tickets:"+name, strconv.FormatInt(token, 10)+" "+ticket).Err())
}

// collect returns a ticket and its hold's token, or "" if there is none.
func (w *worker) collect(name string) (ticket string, token int64) {
	text, err := w.store.LPop(context.Background(), "tickets:"+name).Result()
	if errors.Is(err, redis.Nil) {
		return "", 0
	}
	must(err)
	number, ticket, _ := strings.Cut(text, " ")
	token, err = strconv.ParseInt(number, 10, 64)
	must(err)
	return ticket, token
}
