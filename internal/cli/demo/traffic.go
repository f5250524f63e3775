package demo

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/seam"
)

const trafficLease = 6 * time.Second

// A traffic is a made-up service, whose processes are all clients in this one.
type traffic struct {
	ctx context.Context
	rdb *redis.Client
}

// StartTraffic takes and frees locks of every kind on the server at addr, until ctx ends.
// There is a stuck job with a queue, a deadlock, a holder that keeps crashing, and an operator at work.
func StartTraffic(ctx context.Context, addr string) error {
	t := &traffic{ctx, redis.NewClient(&redis.Options{Addr: addr})}
	for i := range 4 {
		web, worker := t.process(fmt.Sprint("web-", i+1)), t.process(fmt.Sprint("worker-", i+1))
		t.repeat(func() { t.work(web.Mutex("stock:sku-204"), "checkout", 2*time.Second) })
		t.repeat(func() { t.work(web.Mutex(fmt.Sprint("order:", 4100+rand.N(900))), "payment", 5*time.Second) })
		t.repeat(func() { t.work(web.RWMutex("prices").Reader(), "catalogue page", 4*time.Second) })
		t.repeat(func() { t.work(worker.Semaphore("encoders", 3), "encode video", 15*time.Second) })
		if i < 2 {
			t.repeat(func() {
				if term, err := worker.Election("scheduler", redlatch.Label("cron")).Campaign(ctx, "worker"); err == nil {
					<-term.Context().Done()
					_ = term.Resign()
				}
			})
		}
	}

	// The import waits for a migration that never ends, and others wait for the import.
	migration, err := t.process("ci-1").Mutex("schema").Lock(ctx, redlatch.Label("migrate up"))
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = migration.Unlock() })
	for i := range 3 {
		batch := t.process(fmt.Sprint("batch-", i+1))
		t.repeat(func() {
			_ = batch.Mutex("import").Do(ctx, func(ctx context.Context) error {
				return batch.Mutex("schema").Do(ctx, func(context.Context) error { return nil }, redlatch.Label("nightly import"))
			}, redlatch.Label("nightly import"))
		})
	}

	// Two scripts take the same locks in opposite orders, each the second in a nested run.
	for i, names := range [][2]string{{"invoices", "ledger"}, {"ledger", "invoices"}} {
		host, label := fmt.Sprint("billing-", i+1), redlatch.Label("close "+names[0])
		outer, err := t.process(host).Mutex(names[0]).Lock(ctx, label)
		if err != nil {
			return err
		}
		context.AfterFunc(ctx, func() { _ = outer.Unlock() })
		nested := t.process(host)
		seam.WaitInside(nested, []string{outer.Owner()})
		// It begins once both outer locks are held.
		defer t.repeat(func() { _ = nested.Mutex(names[1]).Do(ctx, func(context.Context) error { return nil }, label) })
	}

	cron, operator := t.process("cron-1"), t.process("bastion", redlatch.WithOperator("on-call"))
	t.repeat(func() { t.work(cron.Mutex("report", redlatch.MinHold(10*time.Minute)), "daily report", time.Second) })
	t.repeat(func() {
		t.pause(ctx, 12*time.Second)
		_, _ = operator.Revoke(ctx, "stock:sku-204", "recounting the stock")
	})
	t.repeat(func() {
		// To Redis, a client that is closed with a lock held has crashed.
		doomed := t.process("backup-1")
		_, _ = doomed.Mutex("backup").Lock(ctx, redlatch.Label("snapshot"))
		t.pause(ctx, time.Second)
		_ = doomed.Close()
	})
	return nil
}

// process returns a client that goes by a host name of its own.
func (t *traffic) process(host string, opts ...redlatch.ClientOption) *redlatch.Client {
	opts = append(opts, redlatch.WithWatchdogLease(trafficLease), redlatch.WithHistory(), seam.AsProcess(host, 1000+rand.N(30000)).(redlatch.ClientOption))
	locks, _ := redlatch.New(t.rdb, opts...) // These options are valid.
	return locks
}

func (t *traffic) repeat(step func()) {
	go func() {
		for t.ctx.Err() == nil {
			step()
			t.pause(t.ctx, 200*time.Millisecond)
		}
	}()
}

func (t *traffic) work(lock redlatch.Locker, label string, about time.Duration) {
	_ = lock.Do(t.ctx, func(ctx context.Context) error { t.pause(ctx, about); return nil }, redlatch.Label(label))
}

func (*traffic) pause(ctx context.Context, about time.Duration) {
	select {
	case <-time.After(about/2 + rand.N(about)):
	case <-ctx.Done():
	}
}
