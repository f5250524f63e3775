package testbed

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

var incr = Command("INCR")

// proxied returns a server, its proxy, and a client that is connected through it.
func proxied(t *testing.T, tweak ...func(*redis.Options)) (*Server, *Proxy, *redis.Client) {
	t.Helper()
	s := Start(t)
	p := s.Proxy()
	rdb := p.Client(append(tweak, func(o *redis.Options) { o.ReadTimeout = patience })...)
	check(t, rdb.Ping(t.Context()).Err())
	return s, p, rdb
}

func counter(t *testing.T, s *Server) string { return s.Admin().Get(t.Context(), "n").Val() }

func startIncr(t *testing.T, rdb *redis.Client) <-chan error {
	return async(func() error { return rdb.Incr(t.Context(), "n").Err() })
}

func TestProxyCarriesEveryShapeOfReply(t *testing.T) {
	t.Parallel()
	_, p, rdb := proxied(t)
	ctx, big := t.Context(), strings.Repeat("$3\r\n*\x00", 50_000)
	check(t, rdb.HSet(ctx, "h", "f", big).Err())
	equal(t, "a big value is intact", rdb.HGetAll(ctx, "h").Val()["f"] == big, true)
	equal(t, "a missing key", rdb.Get(ctx, "none").Err(), error(redis.Nil))
	equal(t, "nested arrays", fmt.Sprint(rdb.Eval(ctx, "return {1,{'a',{}},false}", nil).Val()), "[1 [a []] <nil>]")
	check(t, rdb.Info(ctx).Err())

	// Replies are still paired with their own requests.
	p.Reject(incr, "ERR mine")
	failsWith(t, rdb.Incr(ctx, "n").Err(), "ERR mine")
	equal(t, "count", p.Count(And(Command("hset", "hgetall"), HasArg("h"))), 2)
	equal(t, "count", p.Count(And(Command("get"), HasArg("h"))), 0)
}

func TestLatencyIsPaidOnceForAPipeline(t *testing.T) {
	t.Parallel()
	s := Start(t)
	for _, p := range []*Proxy{s.Proxy(), s.Relay()} {
		const latency, commands = 200 * time.Millisecond, 200
		rdb := p.Client()
		// Pipelines have connections of their own, so it takes one to connect.
		pipe := rdb.Pipeline()
		pipe.Ping(t.Context())
		_, err := pipe.Exec(t.Context())
		check(t, err)
		p.SetLatency(latency)
		for range commands {
			pipe.Incr(t.Context(), "n")
		}
		before, start := p.RoundTrips(), time.Now()
		_, err = pipe.Exec(t.Context())
		check(t, err)
		if took := time.Since(start); took < latency || took > latency*commands/4 {
			t.Errorf("took %v with a latency of %v", took, latency)
		}
		equal(t, "round trips", p.RoundTrips()-before, 1)
	}
}

func TestHealDeliversWhatBlackholeStopped(t *testing.T) {
	t.Parallel()
	s, p, rdb := proxied(t)
	p.Blackhole()
	old, fresh := startIncr(t, rdb), startIncr(t, p.Client())
	stillWaiting(t, old)
	stillWaiting(t, fresh)
	equal(t, "counter", counter(t, s), "")
	p.Heal()
	check(t, receive(t, old))
	check(t, receive(t, fresh))
	equal(t, "counter", counter(t, s), "2")
}

func TestCutLosesWhatBlackholeStopped(t *testing.T) {
	t.Parallel()
	s, p, rdb := proxied(t, noRetries)
	p.Blackhole()
	done := startIncr(t, rdb)
	Eventually(t, patience, "the request", func() bool { return p.Count(incr) == 1 })
	p.Cut()
	p.Heal()
	equal(t, "the call failed", receive(t, done) != nil, true)
	equal(t, "counter", counter(t, s), "")
}

func TestRefuseSparesOpenConnections(t *testing.T) {
	t.Parallel()
	_, p, rdb := proxied(t)
	p.Refuse()
	equal(t, "a new client fails", p.Client(noRetries).Ping(t.Context()).Err() != nil, true)
	check(t, rdb.Ping(t.Context()).Err())
	equal(t, "connections", p.Connections(), 1)
	p.Cut()
	equal(t, "connections", p.Connections(), 0)
	p.Heal()
	check(t, rdb.Ping(t.Context()).Err())
	check(t, rdb.Close())
	Eventually(t, patience, "the connection to go", func() bool { return p.Connections() == 0 })
}

func TestDropReplyMakesTheClientSendAgain(t *testing.T) {
	t.Parallel()
	_, p, rdb := proxied(t)
	f := p.DropReply(incr).Times(2)
	equal(t, "counter", rdb.Incr(t.Context(), "n").Val(), 3)
	equal(t, "hits", f.Hits(), 2)
}

func TestFaultsPassOverNoScript(t *testing.T) {
	t.Parallel()
	script := redis.NewScript("return redis.call('incr', KEYS[1])")
	for name, arm := range map[string]func(*Proxy, Match) *Fault{"DropReply": (*Proxy).DropReply, "Duplicate": (*Proxy).Duplicate} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, p, rdb := proxied(t)
			f := arm(p, HasArg("acquire"))
			for _, want := range []int64{2, 3} {
				got, err := script.Run(t.Context(), rdb, []string{"n"}, "acquire").Int64()
				check(t, err)
				equal(t, "runs", got, want)
			}
			receive(t, f.Caught())
		})
	}
}

func TestHeldRequestOutlivesItsClient(t *testing.T) {
	t.Parallel()
	for name, hangUp := range map[string]func(*Proxy, *redis.Client){
		"closed": func(_ *Proxy, rdb *redis.Client) { rdb.Close() },
		"cut":    func(p *Proxy, _ *redis.Client) { p.Cut() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, p, rdb := proxied(t, noRetries)
			gate := p.HoldRequest(incr)
			done := startIncr(t, rdb)
			receive(t, gate.Caught())
			hangUp(p, rdb)
			equal(t, "the call failed", receive(t, done) != nil, true)
			equal(t, "counter", counter(t, s), "")
			gate.Release()
			receive(t, gate.Answered())
			equal(t, "counter", counter(t, s), "1")
		})
	}
}

func TestHoldReplyHoldsOneReply(t *testing.T) {
	t.Parallel()
	s, p, rdb := proxied(t)
	gate := p.HoldReply(incr)
	done := startIncr(t, rdb)
	receive(t, gate.Caught())
	equal(t, "counter", counter(t, s), "1")
	check(t, receive(t, startIncr(t, rdb)))
	stillWaiting(t, done)
	gate.Release()
	check(t, receive(t, done))
}

func TestRejectKeepsAPipelineInOrder(t *testing.T) {
	t.Parallel()
	_, p, rdb := proxied(t)
	ctx := t.Context()
	undo := p.Reject(incr, "ERR not now")
	pipe := rdb.Pipeline()
	before, rejected, after := pipe.Echo(ctx, "a"), pipe.Incr(ctx, "n"), pipe.Echo(ctx, "b")
	_, _ = pipe.Exec(ctx)
	equal(t, "the other replies", before.Val()+after.Val(), "ab")
	failsWith(t, rejected.Err(), "ERR not now")
	undo()
	equal(t, "counter", rdb.Incr(ctx, "n").Val(), 1)
}

func TestPubSubFaults(t *testing.T) {
	t.Parallel()
	for _, protocol := range []int{2, 3} {
		t.Run(fmt.Sprint("RESP", protocol), func(t *testing.T) {
			t.Parallel()
			s, p, rdb := proxied(t, func(o *redis.Options) { o.Protocol = protocol })
			ctx := t.Context()
			sub := rdb.Subscribe(ctx, "a", "b")
			defer sub.Close()
			expect := func(want ...string) {
				t.Helper()
				for _, w := range want {
					got, err := sub.ReceiveTimeout(ctx, patience)
					if !strings.HasPrefix(fmt.Sprint(got), w) {
						t.Fatalf("received %v, %v; want %s", got, err, w)
					}
				}
			}
			publish := func(payload string) {
				t.Helper()
				equal(t, "receivers", s.Admin().Publish(ctx, "a", payload).Val(), 1)
			}
			expect("subscribe: a", "subscribe: b")

			gate := p.HoldMessages()
			publish("1")
			publish("2")
			receive(t, gate.Caught())
			check(t, sub.Ping(ctx))
			expect("Pong")
			gate.Release()
			publish("3")
			expect("Message<a: 1>", "Message<a: 2>", "Message<a: 3>")

			// One request with two answers must not shift later ones.
			check(t, sub.Unsubscribe(ctx))
			expect("unsubscribe", "unsubscribe")
			equal(t, "subscribers", p.Subscribers(), 0)
			gate = p.HoldReply(Command("subscribe"))
			check(t, sub.Subscribe(ctx, "a"))
			receive(t, gate.Caught())
			gate.Release()
			expect("subscribe: a")

			equal(t, "silenced", p.SilenceSubscribers(), 1)
			publish("lost")
			check(t, sub.Ping(ctx))
			_, err := sub.ReceiveTimeout(ctx, 100*time.Millisecond)
			failsWith(t, err, "timeout")

			equal(t, "cut", p.CutSubscribers(), 1)
			equal(t, "other connections", p.Connections(), 1)
			_, err = sub.ReceiveTimeout(ctx, patience)
			equal(t, "the read failed", err != nil, true)
			expect("subscribe: a")
		})
	}
}

// BenchmarkLatency shows how close a round trip comes to the latency asked for.
func BenchmarkLatency(b *testing.B) {
	for _, latency := range []time.Duration{0, time.Millisecond} {
		b.Run(latency.String(), func(b *testing.B) {
			p := Start(b).Relay()
			p.SetLatency(latency)
			rdb := p.Client()
			var took []time.Duration
			for b.Loop() {
				start := time.Now()
				must(b, "ping", rdb.Ping(b.Context()).Err())
				took = append(took, time.Since(start))
			}
			slices.Sort(took)
			b.ReportMetric(float64(took[len(took)/2]), "median-ns")
		})
	}
}
