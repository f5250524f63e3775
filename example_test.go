package redlatch_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/redlatchtest"
)

// connect stands in for redlatch.New on the application's own Redis client.
func connect() (locks *redlatch.Client, done func()) {
	server := must(redlatchtest.StartServer(0))
	rdb := redis.NewClient(&redis.Options{Addr: server.Addr()})
	locks = must(redlatch.New(rdb))
	return locks, func() {
		check(errors.Join(locks.Close(), rdb.Close()))
		server.Close()
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func Example() {
	locks, done := connect()
	defer done()

	stock := 3
	var buyers sync.WaitGroup
	for range 10 {
		buyers.Go(func() {
			check(locks.Mutex("stock").Do(context.Background(), func(context.Context) error {
				if stock > 0 {
					stock--
				}
				return nil
			}))
		})
	}
	buyers.Wait()
	fmt.Println("left:", stock)
	// Output: left: 0
}

// The right to re-enter travels in the hold's context.
func ExampleMutex_reentry() {
	locks, done := connect()
	defer done()
	order := locks.Mutex("order:42")

	check(order.Do(context.Background(), func(ctx context.Context) error {
		inner := must(order.Lock(ctx))
		fmt.Println("depth:", inner.Depth())

		_, err := order.TryLock(redlatch.Detach(ctx))
		fmt.Println("busy for anybody else:", errors.Is(err, redlatch.ErrBusy))
		return inner.Unlock()
	}))
	// Output:
	// depth: 2
	// busy for anybody else: true
}

// Work under a lock stops when its context ends, and Do reports the loss.
func ExampleHold_Context() {
	locks, done := connect()
	defer done()

	err := locks.Mutex("report").Do(context.Background(), func(ctx context.Context) error {
		<-ctx.Done() // work that takes longer than its lease
		return nil
	}, redlatch.Lease(time.Second))
	fmt.Println(err)
	// Output: redlatch: lock "report": lost: its lease ran out
}

// A store that checks tokens refuses a holder that was paused past its lease.
func ExampleFenced() {
	locks, done := connect()
	defer done()
	ctx := context.Background()
	account := locks.Mutex("account:7", redlatch.Fenced())

	// In SQL: UPDATE account SET balance = $2, token = $1 WHERE id = 7 AND token <= $1
	var highest int64
	write := func(who string, token int64) {
		if token < highest {
			fmt.Println(who, "is refused")
			return
		}
		highest = token
		fmt.Println(who, "writes")
	}

	a := must(account.Lock(ctx, redlatch.Lease(time.Second)))
	// A is paused here, for longer than its lease.
	b := must(account.Lock(ctx))
	write("B", b.Token())
	write("A", a.Token())
	check(b.Unlock())
	// Output:
	// B writes
	// A is refused
}

// A writer can go on as a reader, with no other writer in between.
func ExampleRWMutex_downgrade() {
	locks, done := connect()
	defer done()
	ctx := context.Background()
	prices := locks.RWMutex("prices")

	write := must(prices.Writer().Lock(ctx))
	read := must(prices.Reader().Lock(write.Context()))
	check(write.Unlock())

	other := must(prices.Reader().TryLock(ctx))
	fmt.Println("readers:", len(must(locks.Inspect(ctx, "prices")).Holders))
	check(errors.Join(read.Unlock(), other.Unlock()))
	// Output: readers: 2
}

func ExampleAll() {
	locks, done := connect()
	defer done()

	balance := map[string]int{"x": 100, "y": 100}
	move := func(from, to string, amount int) {
		check(redlatch.All(locks.Mutex(from), locks.Mutex(to)).Do(context.Background(), func(context.Context) error {
			balance[from] -= amount
			balance[to] += amount
			return nil
		}))
	}
	var wg sync.WaitGroup
	wg.Go(func() { move("x", "y", 30) })
	wg.Go(func() { move("y", "x", 10) }) // the other order cannot deadlock
	wg.Wait()
	fmt.Println(balance)
	// Output: map[x:80 y:120]
}

func ExampleNewQuorum() {
	var servers []*redlatchtest.Server
	var nodes []redis.UniversalClient
	for range 3 {
		server := must(redlatchtest.StartServer(0))
		rdb := redis.NewClient(&redis.Options{Addr: server.Addr()})
		defer rdb.Close()
		servers, nodes = append(servers, server), append(nodes, rdb)
	}
	locks := must(redlatch.NewQuorum(nodes))
	defer locks.Close()

	servers[0].Close()
	defer servers[1].Close()
	defer servers[2].Close()
	check(locks.Mutex("ledger").Do(context.Background(), func(context.Context) error {
		fmt.Println("held, with one server of three down")
		return nil
	}))
	// Output: held, with one server of three down
}

func ExampleSemaphore() {
	locks, done := connect()
	defer done()
	ctx := context.Background()
	gpus := locks.Semaphore("gpus", 4)

	training := must(gpus.Permits(3).Lock(ctx))
	_, err := gpus.Permits(2).TryLock(ctx)
	fmt.Println("two more are busy:", errors.Is(err, redlatch.ErrBusy))
	check(gpus.Do(ctx, func(context.Context) error {
		fmt.Println("one more is free")
		return nil
	}))
	check(training.Unlock())
	// Output:
	// two more are busy: true
	// one more is free
}

func ExampleLatch() {
	locks, done := connect()
	defer done()
	ctx := context.Background()
	shards := locks.Latch("import:shards")

	must(shards.Set(ctx, 3))
	var workers sync.WaitGroup
	defer workers.Wait()
	for range 3 {
		workers.Go(func() { must(shards.CountDown(ctx)) })
	}
	check(shards.Wait(ctx))
	fmt.Println("left:", must(shards.Count(ctx)))
	// Output: left: 0
}

func ExampleElection() {
	locks, done := connect()
	defer done()
	ctx := context.Background()
	scheduler := locks.Election("scheduler")

	check(scheduler.Run(ctx, "10.0.0.7:8080", func(ctx context.Context, _ *redlatch.Term) error {
		fmt.Println("leader:", must(scheduler.Leader(ctx)).Value)
		return nil // a real leader works until ctx ends
	}))
	fmt.Println("elected:", must(scheduler.Leader(ctx)).Elected)
	// Output:
	// leader: 10.0.0.7:8080
	// elected: false
}

// A request takes the lock, and a worker finishes the job.
func ExampleHold_Transfer() {
	locks, done := connect()
	defer done()
	ctx := context.Background()

	ticket := must(must(locks.Mutex("export:9").Lock(ctx)).Transfer(ctx))

	// In the worker, which got the ticket with the job:
	hold := must(locks.Resume(ctx, ticket))
	fmt.Println("held:", hold.Held())
	_, err := locks.Resume(ctx, ticket)
	fmt.Println("works twice:", !errors.Is(err, redlatch.ErrNotHeld))
	check(hold.Unlock())
	// Output:
	// held: true
	// works twice: false
}
