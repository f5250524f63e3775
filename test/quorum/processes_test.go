package quorum

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

const workers = 16

// With these set, the test binary is a worker.
const (
	nodesVariable   = "REDLATCH_TEST_NODES"
	counterVariable = "REDLATCH_TEST_COUNTER"
)

func TestMain(m *testing.M) {
	addrs := strings.Fields(os.Getenv(nodesVariable))
	if len(addrs) == 0 {
		os.Exit(m.Run())
	}
	if err := work(addrs, os.Getenv(counterVariable)); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// work adds to the counter until its input ends, and prints a line each time.
func work(addrs []string, counter string) error {
	var clients []redis.UniversalClient
	for _, addr := range addrs {
		clients = append(clients, redis.NewClient(&redis.Options{Addr: addr}))
	}
	c, err := redlatch.NewQuorum(clients, shortLease, guarded)
	if err != nil {
		return err
	}
	defer c.Close()
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		cancel()
	}()
	for {
		h, err := c.Mutex("counter").Lock(ctx)
		if errors.Is(err, context.Canceled) {
			return nil
		} else if err != nil {
			return err
		}
		if err := increment(h, counter); err != nil {
			return err
		}
		_ = h.Unlock() // It may rightly report a majority that a restart has wiped.
	}
}

// increment loses updates unless it runs alone.
func increment(h *redlatch.Hold, path string) error {
	n, err := readCounter(path)
	if err != nil {
		return err
	}
	time.Sleep(30 * time.Millisecond)
	if !h.Held() {
		return nil
	}
	fmt.Println()
	return os.WriteFile(path, strconv.AppendInt(nil, n+1, 10), 0o600)
}

func readCounter(path string) (int64, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(string(text), 10, 64)
}

// A crew is worker processes on one counter.
type crew struct {
	counter    string
	increments atomic.Int64
	active     atomic.Int64 // workers that have had the lock
	inputs     []io.Closer
	running    sync.WaitGroup
}

func hire(t *testing.T, ns nodes) *crew {
	c := &crew{counter: filepath.Join(t.TempDir(), "counter")}
	locktest.Must(t, os.WriteFile(c.counter, []byte("0"), 0o600))
	var addrs []string
	for _, s := range ns {
		addrs = append(addrs, s.Addr)
	}
	t.Cleanup(c.dismiss)
	for range workers {
		cmd := exec.Command(os.Args[0])
		cmd.Env = append(os.Environ(), nodesVariable+"="+strings.Join(addrs, " "), counterVariable+"="+c.counter)
		var complaints strings.Builder
		cmd.Stderr = &complaints
		input, err := cmd.StdinPipe()
		locktest.Must(t, err)
		output, err := cmd.StdoutPipe()
		locktest.Must(t, err)
		locktest.Must(t, cmd.Start())
		c.inputs = append(c.inputs, input)
		c.running.Go(func() {
			arrive := sync.OnceFunc(func() { c.active.Add(1) })
			for lines := bufio.NewScanner(output); lines.Scan(); arrive() {
				c.increments.Add(1)
			}
			if err := cmd.Wait(); err != nil {
				t.Errorf("a worker ended with %v:\n%s", err, &complaints)
			}
		})
	}
	return c
}

func (c *crew) dismiss() {
	for _, input := range c.inputs {
		_ = input.Close()
	}
	c.running.Wait()
}

func (c *crew) goesOn(t *testing.T, while string) {
	t.Helper()
	goal := c.increments.Load() + workers
	testbed.Eventually(t, time.Minute, "the counter to rise "+while, func() bool { return c.increments.Load() >= goal })
}

// It is not parallel, since its workers would starve the other tests.
func TestSixteenProcessesKeepACounterExactWhileTwoOfFiveServersRestart(t *testing.T) {
	ns := launch(t, 5)
	c := hire(t, ns)
	ns.vote(t)
	c.goesOn(t, "on five servers")

	ns[0].Kill()
	ns[1].Kill()
	c.goesOn(t, "with two servers down")
	ns[0].Restart()
	ns[1].Restart()
	c.goesOn(t, "with two servers too young to vote")
	ns[:2].vote(t)

	ns[2].Restart()
	ns[3].Restart()
	c.goesOn(t, "after two more have restarted")
	testbed.Eventually(t, time.Minute, "every worker to have had the lock", func() bool { return c.active.Load() == workers })

	c.dismiss()
	got, err := readCounter(c.counter)
	locktest.Must(t, err)
	if t.Logf("the counter is %d after %d increments", got, c.increments.Load()); got != c.increments.Load() {
		t.Fail()
	}
}
