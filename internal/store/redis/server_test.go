package redis

import (
	"context"
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/testbed"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed of each property test")
	seedCount = flag.Uint64("seeds", 40, "how many seeds each property test tries")
)

// A chance is one seed's run of a property test.
type chance struct {
	*testing.T
	*rand.Rand
}

func forEachSeed(t *testing.T, property func(*chance)) {
	for seed := *firstSeed; seed < *firstSeed+*seedCount && !t.Failed(); seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { property(&chance{t, rand.New(rand.NewPCG(seed, 0))}) })
	}
}

func draw[T any](t *chance, from ...T) T { return from[t.IntN(len(from))] }

// small returns a number below n, and more often a low one.
func (t *chance) small(n int) int { return t.IntN(1 + t.IntN(n)) }

// These are the lock scripts of the releases that store formats 1 and 2.
var (
	format1Script = batch.NewScript(assemble(os.DirFS("testdata/format1"), "main.lua"))
	// That release put a check of the first key before every script.
	format2Script = batch.NewScript(assemble(os.DirFS("testdata/format2"), "key-check.lua") + assemble(os.DirFS("testdata/format2"), "main.lua"))
)

// generalScript is the lock script without its short paths.
var generalScript = batch.NewScript(assemble(withoutShortPaths{sources}, "main.lua"))

type withoutShortPaths struct{ fs.FS }

func (w withoutShortPaths) Open(name string) (fs.File, error) {
	if strings.HasPrefix(name, "lua/short-") {
		return fstest.MapFS{name: {}}.Open(name)
	}
	return w.FS.Open(name)
}

// ageScript makes all that is stored ARGV[1] ms older, token counters aside.
var ageScript = redis.NewScript(`
	local by = tonumber(ARGV[1])
	for _, key in ipairs(redis.call('keys', '*')) do
		if key:find(':leases$') then
			for _, owner in ipairs(redis.call('zrange', key, 0, -1)) do
				redis.call('zincrby', key, -by, owner)
			end
		elseif key:find(':waiters$') then
			for _, owner in ipairs(redis.call('hkeys', key)) do
				local asked, rest = redis.call('hget', key, owner):match('^(%d+)(.*)')
				redis.call('hset', key, owner, string.format('%d', asked - by) .. rest)
			end
		end
		if not key:find('^redisson_lock_token:') then
			redis.call('pexpire', key, redis.call('pttl', key) - by)
		end
	end
	return 0`)

var immortalScript = redis.NewScript(`
	local keys = {}
	for _, key in ipairs(redis.call('keys', '*')) do
		if redis.call('pttl', key) == -1 then
			keys[#keys + 1] = key
		end
	end
	return keys`)

// A server runs ops just as they are given, with none of a Store's care about
// their order.
type server struct {
	*redis.Client
	ctx    context.Context
	grants *redis.PubSub
}

func startServer(t *testing.T) *server {
	t.Parallel()
	s := &server{Client: testbed.Start(t).Admin(), ctx: t.Context()}
	s.grants = s.PSubscribe(s.ctx, "*:grant:*")
	t.Cleanup(func() { _ = s.grants.Close() })
	_, err := s.grants.Receive(s.ctx)
	must(t, err)
	for _, script := range []*redis.Script{ageScript, immortalScript} {
		must(t, script.Load(s.ctx, s).Err())
	}
	for _, script := range []*batch.Script{lockScript, latchScript, format1Script, format2Script, generalScript, loneAcquireScript, loneReleaseScript} {
		must(t, s.ScriptLoad(s.ctx, script.Source.(string)).Err())
	}
	return s
}

func (s *server) reset(t *chance) {
	must(t, s.FlushAll(s.ctx).Err())
	s.messages(t)
}

// run sends ops as one script run. It also returns the keys that have no TTL afterwards.
func (s *server) run(t *chance, script *batch.Script, ops ...op) (replies []reply, immortal []string) {
	var keys, sideKeys []string
	args := []any{"single"}
	for _, o := range ops {
		var call batch.Call
		o.encode(&call, new([5]any))
		for i, key := range call.Keys {
			if i < 2 {
				keys = append(keys, key.(string))
			} else {
				sideKeys = append(sideKeys, key.(string))
			}
		}
		args = append(args, call.Args...)
	}
	if script != format1Script {
		keys = append(keys, sideKeys...)
	}
	pipe := s.Pipeline()
	values, audit := pipe.EvalSha(s.ctx, script.SHA.(string), keys, args...), immortalScript.EvalSha(s.ctx, pipe, nil)
	_, err := pipe.Exec(s.ctx)
	must(t, err)
	all, isArray := values.Val().([]any)
	if !isArray {
		all = []any{values.Val()}
	}
	for i, value := range all {
		replies = append(replies, decode(&ops[i], batch.Result{Value: value}))
	}
	immortal, err = audit.StringSlice()
	must(t, err)
	return replies, immortal
}

func (s *server) age(t *chance, by time.Duration) {
	must(t, ageScript.Run(s.ctx, s, nil, by.Milliseconds()).Err())
}

// messages returns the grant messages since it was last called.
func (s *server) messages(t *chance) (payloads []string) {
	must(t, s.grants.Ping(s.ctx))
	for {
		received, err := s.grants.Receive(s.ctx)
		must(t, err)
		message, ok := received.(*redis.Message)
		if !ok {
			return payloads
		}
		payloads = append(payloads, message.Payload)
	}
}

func describe(o op) string {
	var call batch.Call
	o.encode(&call, new([5]any))
	return strings.TrimSpace(fmt.Sprintln(call.Args...))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
