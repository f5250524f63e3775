package combined

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

// A deployment is where the lock x of one test lives. Its clients have a prefix of their own.
type deployment struct {
	*testing.T
	key     string
	servers []*testbed.Server // those that have the key
	connect func() *redlatch.Client
}

// everywhere runs each test on one server, on a cluster and on a quorum. Each must leave nothing in Redis.
func everywhere(t *testing.T, tests map[string]func(deployment)) {
	t.Parallel()
	single, cluster := testbed.Start(t), testbed.StartCluster(t, 0)
	nodes := []*testbed.Server{single, testbed.Start(t), testbed.Start(t)}
	for name, test := range tests {
		for _, topology := range []string{"standalone", "cluster", "quorum"} {
			t.Run(name+"/"+topology, func(t *testing.T) {
				t.Parallel()
				d := deployment{T: t, key: t.Name() + ":x"}
				// The restart guard would have each new prefix wait.
				opts := []redlatch.ClientOption{redlatch.WithPrefix(t.Name() + ":"), redlatch.WithRestartGuard(0)}
				switch topology {
				case "standalone":
					d.servers = []*testbed.Server{single}
					d.connect = func() *redlatch.Client { return locktest.New(t, single.Client(), opts...) }
				case "cluster":
					d.servers = []*testbed.Server{cluster.Owner(d.key)}
					d.connect = func() *redlatch.Client { return locktest.New(t, cluster.Client(), opts...) }
				case "quorum":
					d.servers = nodes
					d.connect = func() *redlatch.Client {
						return locktest.NewQuorum(t, []redis.UniversalClient{nodes[0].Client(), nodes[1].Client(), nodes[2].Client()}, opts...)
					}
				}
				test(d)
				d.until("all keys to go", func(admin *redis.Client) bool {
					keys, err := admin.Keys(t.Context(), "*"+d.key+"*").Result()
					return err == nil && len(keys) == 0
				})
			})
		}
	}
}

// gate is spelled out, since clients of format 2 use the same key. Such a client takes the gate
// as a plain mutex, under an owner of its own, and then takes the read.
func (d deployment) gate() string { return d.key + "{" + d.key + "}:redlatch:upgradeable" }

func (d deployment) isQuorum() bool { return len(d.servers) > 1 }

// until waits for something to be true of every server.
func (d deployment) until(what string, cond func(*redis.Client) bool) {
	d.Helper()
	testbed.Eventually(d, locktest.Promptly, what, func() bool {
		return !slices.ContainsFunc(d.servers, func(s *testbed.Server) bool { return !cond(s.Admin()) })
	})
}

// ownerForm is what the scripts of format 2 take for an owner.
var ownerForm = regexp.MustCompile(`^[[:xdigit:]]{8}(-[[:xdigit:]]+){4}:`)

// gateIsHeld waits until the gate is a mutex that one of the lock's readers has, for at least the given time.
// A call on a quorum returns once a majority has answered, so this also lets the last node catch up.
func (d deployment) gateIsHeld(atLeast time.Duration) {
	d.Helper()
	testbed.Eventually(d, locktest.Promptly, "the gate to be the reader's mutex", func() bool {
		owners := d.servers[0].Admin().HKeys(d.Context(), d.gate()).Val()
		return len(owners) == 1 && ownerForm.MatchString(owners[0]) && !slices.ContainsFunc(d.servers, func(s *testbed.Server) bool {
			admin := s.Admin()
			return !maps.Equal(admin.HGetAll(d.Context(), d.gate()).Val(), map[string]string{owners[0]: "2"}) ||
				!admin.HExists(d.Context(), d.key, owners[0]).Val() || admin.PTTL(d.Context(), d.gate()).Val() < atLeast
		})
	})
}

func (d deployment) modeIs(mode string) {
	d.Helper()
	d.until("the mode to be "+mode, func(admin *redis.Client) bool { return admin.HGet(d.Context(), d.key, "mode").Val() == mode })
}

// waitingAtGate waits until the gate's queue has n places. A quorum has no queue.
func (d deployment) waitingAtGate(n int) {
	d.Helper()
	if !d.isQuorum() {
		d.until(fmt.Sprint(n, " waiters at the gate"), func(admin *redis.Client) bool {
			return admin.HLen(d.Context(), d.gate()+"{}:redlatch:waiters").Val() == int64(n)
		})
	}
}

func TestGate(t *testing.T) {
	everywhere(t, map[string]func(deployment){
		"of an earlier release holds up only upgradeable reads": earlierReleaseHoldsUpOnlyUpgradeableReads,
		"is a busy mutex to an earlier release":                 gateIsABusyMutex,
		"serves its waiters one at a time in order":             gateServesInOrder,
		"follows a ticket":               gateFollowsATicket,
		"opens once its read is deleted": gateOpensOnceItsReadIsDeleted,
	})
}

func earlierReleaseHoldsUpOnlyUpgradeableReads(d deployment) {
	const owner = "0b5e7c1a-3f2d-4e6b-9a8c-1d2e3f4a5b6c:0330033001017:4121@web-3"
	for _, s := range d.servers {
		locktest.Must(d, s.Admin().HSet(d.Context(), d.gate(), owner, 1).Err())
		locktest.Must(d, s.Admin().PExpire(d.Context(), d.gate(), time.Hour).Err())
	}
	mine, theirs := d.connect().RWMutex("x"), d.connect().RWMutex("x")
	locktest.Busy(d, mine.Upgradeable())
	waiter := locktest.Go(d.Context(), mine.Upgradeable())
	d.waitingAtGate(1)
	free(d, theirs.Reader())
	free(d, mine.Reader())
	equal(d, "whether the wait has ended", len(waiter) > 0, false)

	for _, s := range d.servers {
		equal(d, "the holders of the gate", fmt.Sprint(s.Admin().HKeys(d.Context(), d.gate()).Val()), "["+owner+"]")
		locktest.Must(d, s.Admin().Del(d.Context(), d.gate()).Err())
	}
	unlock(d, locktest.Granted(d, waiter))
}

func gateOpensOnceItsReadIsDeleted(d deployment) {
	read := locktest.Lock(d, d.Context(), d.connect().RWMutex("x").Upgradeable(), redlatch.Lease(time.Hour))
	d.gateIsHeld(50 * time.Minute)
	for _, s := range d.servers {
		locktest.Must(d, s.Admin().Del(d.Context(), d.key, "{"+d.key+"}:"+read.Owner()+":rwlock_timeout:1").Err())
	}
	free(d, d.connect().RWMutex("x").Upgradeable())
	locktest.Is(d, read.Unlock(), redlatch.ErrLost)
}

func gateIsABusyMutex(d deployment) {
	rw := d.connect().RWMutex("x")
	read := locktest.Lock(d, d.Context(), rw.Upgradeable(), redlatch.Lease(time.Hour))
	d.gateIsHeld(50 * time.Minute)
	write := locktest.Lock(d, read.Context(), rw.Writer())
	d.modeIs("write")
	d.gateIsHeld(50 * time.Minute)
	unlock(d, write)
	d.modeIs("read")
	locktest.Must(d, read.Extend(d.Context(), 2*time.Hour))
	d.gateIsHeld(110 * time.Minute)
	unlock(d, read)
}

func gateServesInOrder(d deployment) {
	const n = 4
	type turn struct {
		waiter int
		locktest.Attempt
	}
	h, reader := locktest.Lock(d, d.Context(), d.connect().RWMutex("x").Upgradeable()), d.connect().RWMutex("x").Reader()
	turns := make(chan turn, n)
	for i := range n {
		attempt := locktest.Go(d.Context(), d.connect().RWMutex("x").Upgradeable())
		go func() { turns <- turn{i, <-attempt} }()
		d.waitingAtGate(i + 1)
	}
	for i := range n {
		free(d, reader)
		equal(d, "whether a waiter has passed the holder", len(turns) > 0, false)
		unlock(d, h)
		next := locktest.Receive(d, turns)
		locktest.Must(d, next.Err)
		if !d.isQuorum() {
			equal(d, "the waiter that is served", next.waiter, i)
		}
		h = next.Hold
	}
	unlock(d, h)
}

func gateFollowsATicket(d deployment) {
	sender, recipient, rival := d.connect(), d.connect(), d.connect().RWMutex("x").Upgradeable()
	read := locktest.Lock(d, d.Context(), sender.RWMutex("x").Upgradeable())
	d.gateIsHeld(time.Second)
	ticket := transfer(d, read)
	d.gateIsHeld(time.Second)
	locktest.Busy(d, rival)

	locktest.Must(d, recipient.RenewTicket(d.Context(), ticket, redlatch.Lease(time.Hour)))
	d.gateIsHeld(50 * time.Minute)

	read = resume(d, recipient, ticket)
	d.gateIsHeld(time.Second)
	locktest.Is(d, sender.ReleaseTicket(d.Context(), ticket), redlatch.ErrNotHeld)
	locktest.Busy(d, rival)
	write := locktest.Lock(d, read.Context(), recipient.RWMutex("x").Writer())
	d.modeIs("write")
	unlock(d, write)
	d.modeIs("read")

	ticket = transfer(d, read)
	d.gateIsHeld(time.Second)
	waiter := locktest.Go(d.Context(), rival)
	d.waitingAtGate(1)
	locktest.Must(d, sender.ReleaseTicket(d.Context(), ticket))
	unlock(d, locktest.Granted(d, waiter))
}

// An earlier release's waiter listens there, and is passed over if the grant is announced anywhere else.
func TestGateIsPassedOnItsOwnChannel(t *testing.T) {
	t.Parallel()
	const client, stem = "0b5e7c1a-3f2d-4e6b-9a8c-1d2e3f4a5b6c", "x{x}:redlatch:upgradeable{}:redlatch:"
	const owner = client + ":0330033001017:4121@web-3"
	s, ctx := testbed.Start(t), t.Context()
	read := locktest.Lock(t, ctx, locktest.New(t, s.Client()).RWMutex("x").Upgradeable())
	grants := s.Admin().Subscribe(ctx, stem+"grant:"+client)
	defer grants.Close()
	_, err := grants.Receive(ctx)
	locktest.Must(t, err)
	askedAt := s.Admin().Time(ctx).Val().Add(time.Hour).UnixMilli() // It stays live however slow the test is.
	locktest.Must(t, s.Admin().HSet(ctx, stem+"waiters", owner, fmt.Sprint(askedAt, " mutex 30000 wql 1 0 1 ")).Err())
	locktest.Must(t, s.Admin().ZAdd(ctx, stem+"queue", redis.Z{Member: owner}).Err())
	unlock(t, read)
	equal(t, "the message", locktest.Receive(t, grants.Channel()).Payload, "1 3000 "+owner)
}
