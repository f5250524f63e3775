package testbed

import (
	"fmt"
	"net"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s = %v, want %v", what, got, want)
	}
}

func failsWith(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("error = %v, want one with %q", err, text)
	}
}

func receive[T any](t *testing.T, c <-chan T) (v T) {
	t.Helper()
	select {
	case v = <-c:
	case <-time.After(patience):
		t.Fatal("nothing came")
	}
	return v
}

// stillWaiting fails if c yields soon. A slow machine can only make it pass.
func stillWaiting[T any](t *testing.T, c <-chan T) {
	t.Helper()
	select {
	case v := <-c:
		t.Fatalf("got %v too early", v)
	case <-time.After(100 * time.Millisecond):
	}
}

func async[T any](f func() T) <-chan T {
	c := make(chan T, 1)
	go func() { c <- f() }()
	return c
}

func noRetries(o *redis.Options) { o.MaxRetries, o.DialerRetries = -1, 1 }

func clientFromURL(t *testing.T, url string) *redis.Client {
	t.Helper()
	o, err := redis.ParseURL(url)
	check(t, err)
	return newClient(t, *o, nil)
}

func TestRestartKeepsThePortAndLosesTheData(t *testing.T) {
	t.Parallel()
	s, ctx := Start(t), t.Context()
	rdb := clientFromURL(t, s.URL())
	info := rdb.Info(ctx, "server").Val()
	for _, want := range []string{"_version:" + s.Version + "\r", fmt.Sprintf("_version:%d.", s.Major), fmt.Sprintf("process_id:%d\r", s.PID())} {
		if !strings.Contains(info, want) {
			t.Errorf("no %q in:\n%s", want, info)
		}
	}
	check(t, rdb.Set(ctx, "k", 1, 0).Err())
	check(t, rdb.Save(ctx).Err())

	s.Kill()
	failsWith(t, s.Client(noRetries).Ping(ctx).Err(), "refused")
	if claim, err := net.ListenPacket("udp", s.Addr); err == nil {
		claim.Close()
		t.Error("the port is not reserved while the server is down")
	}
	s.Restart()
	equal(t, "error of GET", rdb.Get(ctx, "k").Err(), error(redis.Nil))
}

func TestPausedServerAnswersOnResume(t *testing.T) {
	t.Parallel()
	s := Start(t)
	s.Pause()
	ping := async(func() error { return s.Admin().Ping(t.Context()).Err() })
	stillWaiting(t, ping)
	s.Resume()
	check(t, receive(t, ping))
}

func TestServerOutlivesTheThreadThatAskedForIt(t *testing.T) {
	t.Parallel()
	s := Start(t)
	receive(t, async(func() bool {
		runtime.LockOSThread() // never unlocked, so the thread ends with the goroutine
		s.Restart()
		return true
	}))
	stillWaiting(t, s.process().exited)
}

// verdict is a TB that reports how a test would have ended.
type verdict struct {
	*testing.T
	ended chan string
}

func (v verdict) Fatalf(format string, args ...any) { v.end("fail: "+format, args) }
func (v verdict) Skipf(format string, args ...any)  { v.end("skip: "+format, args) }

func (v verdict) end(format string, args []any) {
	v.ended <- fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func endsWith(t *testing.T, want string, test func(TB)) {
	t.Helper()
	v := verdict{t, make(chan string, 1)}
	go func() {
		test(v)
		v.ended <- "pass"
	}()
	if got := receive(t, v.ended); !strings.Contains(got, want) {
		t.Errorf("ended with %q, want %q", got, want)
	}
}

func TestMissingServerSkipsUnlessRequired(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	t.Setenv("REDLATCH_TEST_SERVER", "")
	t.Setenv("REDLATCH_TEST_REQUIRE", "")
	start := func(t TB) { Start(t) }
	endsWith(t, "skip: skipping a test that needs a real server", start)
	t.Setenv("REDLATCH_TEST_REQUIRE", "1")
	endsWith(t, "fail: REDLATCH_TEST_REQUIRE=1", start)
}

func TestFailuresNameTheirCause(t *testing.T) {
	t.Parallel()
	endsWith(t, "waiting for rain", func(t TB) { Eventually(t, time.Millisecond, "rain", func() bool { return false }) })
	serverBinary(t)
	endsWith(t, "no-such-option", func(t TB) { Start(t, "--no-such-option", "1") })
	endsWith(t, "is a relay", func(t TB) { Start(t).Relay().DropReply(Any) })
}

func TestUnixSocket(t *testing.T) {
	t.Parallel()
	s := StartUnix(t)
	check(t, clientFromURL(t, s.URL()).Ping(t.Context()).Err())
	check(t, s.Proxy().Client().Ping(t.Context()).Err())
}

func TestTLS(t *testing.T) {
	t.Parallel()
	s := StartTLS(t, "--tls-auth-clients", "yes")
	check(t, s.Client().Ping(t.Context()).Err())
	check(t, s.Proxy().Client().Ping(t.Context()).Err())
	failsWith(t, clientFromURL(t, s.URL()).Ping(t.Context()).Err(), "certificate")
}

func TestACL(t *testing.T) {
	t.Parallel()
	s, ctx := StartACL(t, "app", "p@ss/word", "~app:* +@all"), t.Context()
	rdb := clientFromURL(t, s.Proxy().URL())
	check(t, rdb.Set(ctx, "app:k", 1, 0).Err())
	failsWith(t, rdb.Set(ctx, "k", 1, 0).Err(), "NOPERM")
	failsWith(t, rdb.Publish(ctx, "app:c", 1).Err(), "NOPERM")
	failsWith(t, clientFromURL(t, "redis://"+s.Addr).Get(ctx, "app:k").Err(), "NOAUTH")
	check(t, s.Admin().Set(ctx, "k", 1, 0).Err())
}
