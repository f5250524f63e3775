package topology

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/valkey-io/valkey-go"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
	"github.com/redlatch/redlatch/test/valkeybed"
)

// valkey-go panics on goroutines of its own, so these tests fail by ending the process.

// An operator changes a server's state over one connection, which it keeps when others are turned away.
type operator struct {
	t      *testing.T
	server *testbed.Server
	conn   *redis.Conn
}

func operate(t *testing.T, s *testbed.Server) operator {
	o := operator{t, s, s.Client().Conn()}
	o.do("ping")
	return o
}

func (o operator) try(args ...any) error {
	cmd := redis.NewCmd(o.t.Context(), args...)
	return o.conn.Process(o.t.Context(), cmd)
}

func (o operator) do(args ...any) {
	o.t.Helper()
	locktest.Must(o.t, o.try(args...))
}

func (o operator) set(name, value string) { o.do("config", "set", name, value) }

// await waits until the server answers a command with an error that has the code.
func (o operator) await(code string, args ...any) {
	o.t.Helper()
	testbed.Eventually(o.t, locktest.Promptly, code, func() bool {
		err := o.try(args...)
		return err != nil && strings.HasPrefix(err.Error(), code)
	})
}

func (o operator) killClients() {
	o.do("client", "kill", "type", "normal")
	o.do("client", "kill", "type", "pubsub")
}

func (o operator) promote() {
	testbed.Eventually(o.t, locktest.Promptly, "a promotion", func() bool { return o.try("replicaof", "no", "one") == nil })
}

func (o operator) followDeadPrimary() {
	dead := testbed.StartNew(o.t)
	dead.Kill()
	follow(o.t, o.server, dead)
}

// A state is one in which a server grants nothing.
type state func(operator) (leave func())

func cannotSave(o operator) func() {
	o.set("save", "3600 1")
	config := o.conn.ConfigGet(o.t.Context(), "d*").Val()
	file := filepath.Join(config["dir"], config["dbfilename"])
	locktest.Must(o.t, os.RemoveAll(file))
	locktest.Must(o.t, os.Mkdir(file, 0o700))
	o.do("bgsave")
	o.await("MISCONF", "ping")
	return func() { o.set("save", "") }
}

func busy(o operator) func() {
	o.set("lua-time-limit", "50")
	rdb := o.server.Client(func(o *redis.Options) { o.ReadTimeout, o.MaxRetries = time.Minute, -1 })
	var script sync.WaitGroup
	script.Go(func() { rdb.Eval(o.t.Context(), "while true do end", nil) })
	o.await("BUSY", "ping")
	return func() {
		o.do("script", "kill")
		script.Wait()
		o.set("lua-time-limit", "5000")
	}
}

func loading(o operator) func() {
	source := testbed.StartNew(o.t)
	_, err := source.Admin().Pipelined(o.t.Context(), func(p redis.Pipeliner) error {
		for i := range 20_000 {
			p.Set(o.t.Context(), strconv.Itoa(i), rand.Text()+rand.Text()+rand.Text()+rand.Text(), 0)
		}
		return nil
	})
	locktest.Must(o.t, err)
	o.set("key-load-delay", "1000")
	o.set("loading-process-events-interval-bytes", "1024")
	follow(o.t, o.server, source)
	o.await("LOADING", "get", "0")
	return func() {
		o.set("key-load-delay", "0")
		o.promote()
	}
}

var states = map[string]state{
	"MISCONF": cannotSave,
	"BUSY":    busy,
	"LOADING": loading,
	"OOM": func(o operator) func() {
		o.set("maxmemory", "1")
		return func() { o.set("maxmemory", "0") }
	},
	"READONLY": func(o operator) func() {
		o.followDeadPrimary()
		return o.promote
	},
	"MASTERDOWN": func(o operator) func() {
		o.followDeadPrimary()
		o.set("replica-serve-stale-data", "no")
		return o.promote
	},
	"NOPERM": func(o operator) func() {
		o.do("acl", "setuser", "default", "-@all", "+acl")
		return func() { o.do("acl", "setuser", "default", "+@all") }
	},
	"NOAUTH": func(o operator) func() {
		o.set("requirepass", "secret")
		o.killClients()
		return func() { o.set("requirepass", "") }
	},
	"MaxClients": func(o operator) func() {
		o.set("maxclients", "1")
		o.killClients()
		return func() { o.set("maxclients", "1000") }
	},
}

// settings are the ways in which a client comes to have connections that valkey-go reads in the background.
var settings = map[string]func(*valkey.ClientOption){
	"AfterBLPOP":      func(*valkey.ClientOption) {},
	"Pipelining":      func(o *valkey.ClientOption) { o.AlwaysPipelining = true },
	"NoPipelining":    func(o *valkey.ClientOption) { o.DisableAutoPipelining = true },
	"RESP2":           func(o *valkey.ClientOption) { o.AlwaysRESP2, o.AlwaysPipelining = true, true },
	"OnInvalidations": func(o *valkey.ClientOption) { o.OnInvalidations = func([]valkey.ValkeyMessage) {} },
	"KeepAlive": func(o *valkey.ClientOption) {
		o.Dialer.KeepAlive, o.ConnWriteTimeout = 5*time.Millisecond, locktest.Promptly
	},
}

// A bystander is a client with a hold and two waiters, all of whose keys have the hash tag {x}.
type bystander struct {
	name    string
	client  valkey.Client
	locks   *redlatch.Client
	held    *redlatch.Hold
	staying <-chan locktest.Attempt
	leaving <-chan locktest.Attempt
	leave   func()
}

// unprotected lets a server grant at once after a state in which it has lost its data, or its role.
var unprotected = []redlatch.ClientOption{redlatch.WithRestartGuard(0), redlatch.WithReplicas(0, 0)}

func standBy(t *testing.T, rival *redlatch.Client, name string, options valkey.ClientOption) *bystander {
	b := &bystander{name: name, client: valkeybed.New(t, options)}
	b.locks = onValkeyGo(t, b.client, unprotected...)
	b.held = locktest.Lock(t, t.Context(), b.mutex("held"))
	leaving, leave := context.WithCancel(t.Context())
	for _, lock := range []string{"stays", "leaves"} {
		locktest.Lock(t, t.Context(), rival.Mutex("{x}"+name+lock), redlatch.Lease(time.Hour))
	}
	b.staying, b.leaving, b.leave = locktest.Go(t.Context(), b.mutex("stays")), locktest.Go(leaving, b.mutex("leaves")), leave
	return b
}

func (b *bystander) mutex(name string) redlatch.Locker { return b.locks.Mutex("{x}" + b.name + name) }

// meet makes each kind of call while the server is in a state.
func (b *bystander) meet(t *testing.T) {
	b.leave()
	<-b.leaving
	_, err := b.mutex("free").TryLock(t.Context())
	if !errors.Is(err, redlatch.ErrUnavailable) {
		t.Errorf("%s: TryLock returned %v", b.name, err)
	}
	// Whether these succeed depends on the state.
	_, _ = b.locks.Inspect(t.Context(), "{x}"+b.name+"held")
	_ = b.held.Unlock()
}

// comeThrough has a client of each setting meet a state of s, and work again afterwards.
func comeThrough(t *testing.T, s *testbed.Server, options valkey.ClientOption, enter state) {
	rival := onValkeyGo(t, valkeybed.New(t, options), unprotected...)
	var bystanders []*bystander
	for name, setUp := range settings {
		o := options
		setUp(&o)
		bystanders = append(bystanders, standBy(t, rival, name, o))
	}
	for _, b := range bystanders {
		awaitSubscribers(t, s, mutexChannel("{x}"+b.name+"stays"), 1)
		awaitSubscribers(t, s, mutexChannel("{x}"+b.name+"leaves"), 1)
		// A context that can be cancelled, and has no deadline, starts the background reader.
		err := b.client.Do(t.Context(), b.client.B().Blpop().Key("{x}list").Timeout(0.01).Build()).Error()
		locktest.Is(t, err, valkey.Nil)
	}

	leave := enter(operate(t, s))
	var calls sync.WaitGroup
	for _, b := range bystanders {
		calls.Go(func() { b.meet(t) })
	}
	calls.Wait()
	leave()

	for _, b := range bystanders {
		cycle(t, b.mutex("afterwards"))
		locktest.Must(t, s.Admin().Del(t.Context(), "{x}"+b.name+"stays").Err())
	}
	for _, b := range bystanders {
		// A waiter gives up at a refusal that only a person can mend.
		err := locktest.Receive(t, b.staying).Err
		if err != nil {
			locktest.Mentions(t, err, "NO")
		}
	}
}

func TestValkeyGoComesThroughEveryStateOfAServer(t *testing.T) {
	t.Parallel()
	for name, enter := range states {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := testbed.Start(t)
			if name == "LOADING" && s.Major < 7 {
				t.Skip("skipping LOADING, in which only Redis 7 or later can be made to answer often")
			}
			comeThrough(t, s, valkeybed.Like(s.Client()), enter)
		})
	}
}

// busyThenCannotSave has the two states in which a server refuses the PING that valkey-go relies on.
func busyThenCannotSave(t *testing.T, s *testbed.Server, options valkey.ClientOption) {
	for _, name := range []string{"BUSY", "MISCONF"} {
		t.Run(name, func(t *testing.T) { comeThrough(t, s, options, states[name]) })
		locktest.Must(t, s.Admin().FlushAll(t.Context()).Err())
	}
}

func TestValkeyGoComesThroughTheStatesOfASentinelsPrimary(t *testing.T) {
	t.Parallel()
	s := testbed.StartSentinel(t)
	busyThenCannotSave(t, s.Primary, valkey.ClientOption{InitAddress: s.Addrs, Sentinel: valkey.SentinelOption{MasterSet: s.Name}})
}

func TestValkeyGoComesThroughTheStatesOfAClusterNode(t *testing.T) {
	cluster := clustered(t, 0)
	owner, options := cluster.Owner("{x}"), valkey.ClientOption{InitAddress: cluster.Addrs}
	busyThenCannotSave(t, owner, options)
	t.Run("CLUSTERDOWN", func(t *testing.T) {
		slot := cluster.Slot("{x}")
		comeThrough(t, owner, options, func(o operator) func() {
			o.do("cluster", "delslots", slot)
			o.await("CLUSTERDOWN", "get", "{x}")
			return func() { o.do("cluster", "addslots", slot) }
		})
	})
}
