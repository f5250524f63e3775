package redlatch_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/errs"
)

// A busy lock is skipped, and an error from the work never is.
func ExampleTryDo() {
	locks, done := connect()
	defer done()
	ctx := context.Background()
	stock := must(locks.Mutex("stock").Lock(ctx))

	ran, err := redlatch.TryDo(ctx, locks.Mutex("order:42"), func(ctx context.Context) error {
		return locks.Mutex("stock").Do(ctx, func(context.Context) error { return nil }, redlatch.Wait(0))
	})
	if e, ok := errs.As[*redlatch.Error](err); ok {
		fmt.Println("ran:", ran, "and failed at:", e.Name)
	}
	check(stock.Unlock())
	// Output: ran: true and failed at: stock
}

// Work that was committed before its lock was lost is told from work that was aborted.
func ExampleError() {
	locks, done := connect()
	defer done()

	err := locks.Mutex("order:42").Do(context.Background(), func(ctx context.Context) error {
		<-ctx.Done() // The commit succeeds, but takes longer than the lease.
		return nil
	}, redlatch.Lease(time.Second))
	if e, ok := errs.As[*redlatch.Error](err); ok && e.Name == "order:42" && e.Completed {
		fmt.Println("committed, perhaps beside another holder")
	}
	// Output: committed, perhaps beside another holder
}

func ExampleTokenOf() {
	locks, done := connect()
	defer done()
	account := locks.Mutex("account:7", redlatch.Fenced())

	check(account.Do(context.Background(), func(ctx context.Context) error {
		return locks.Mutex("audit").Do(ctx, func(ctx context.Context) error {
			token, ok := redlatch.TokenOf(ctx, account)
			fmt.Println(ok, token > 0)
			return nil
		})
	}))
	// Output: true true
}

// A request that goes away ends the wait, but not work that has begun.
func ExampleWaitContext() {
	locks, done := connect()
	defer done()
	request, hangUp := context.WithCancel(context.Background())
	defer hangUp()

	check(locks.Mutex("order:42").Do(context.WithoutCancel(request), func(ctx context.Context) error {
		hangUp()
		fmt.Println("the work's context:", ctx.Err())
		return nil
	}, redlatch.WaitContext(request)))
	// Output: the work's context: <nil>
}

func ExampleOnce_Value() {
	locks, done := connect()
	defer done()

	for range 2 {
		rates := must(locks.Once("rates", time.Minute).Value(context.Background(), func(context.Context) ([]byte, error) {
			fmt.Println("fetching")
			return []byte("1.08"), nil
		}))
		fmt.Println(string(rates))
	}
	// Output:
	// fetching
	// 1.08
	// 1.08
}

// A retry sees whether its work is done without taking the lock, and a success can be cleared.
func ExampleOnce_Peek() {
	locks, done := connect()
	defer done()
	ctx := context.Background()
	payment := locks.Once("payment:7f3a", 24*time.Hour)

	must(payment.Value(ctx, func(context.Context) ([]byte, error) {
		fmt.Println("running:", must(payment.Peek(ctx)).Running)
		return []byte("receipt 17"), nil
	}))
	fmt.Printf("result: %s\n", must(payment.Peek(ctx)).Value)
	fmt.Println("forgotten:", must(payment.Forget(ctx)))
	fmt.Println("done:", must(payment.Peek(ctx)).Done)
	// Output:
	// running: true
	// result: receipt 17
	// forgotten: true
	// done: false
}

// A fill that has failed is not tried again by every caller.
func ExampleKeepFailure() {
	locks, done := connect()
	defer done()
	rates := locks.Once("rates", time.Hour, redlatch.KeepFailure(time.Minute))

	for range 2 {
		ran, err := rates.Do(context.Background(), func(context.Context) error { return errors.New("the bank is down") })
		fmt.Println("ran:", ran, "and kept:", errors.Is(err, redlatch.ErrFailed))
	}
	// Output:
	// ran: true and kept: false
	// ran: false and kept: true
}

// A lone member owns every partition, until its context ends.
func ExamplePartitions_Run() {
	locks, done := connect()
	defer done()
	ctx, leave := context.WithCancel(context.Background())
	started := make(chan int)
	go func() {
		fmt.Println("working on:", slices.Sorted(slices.Values([]int{<-started, <-started, <-started})))
		leave()
	}()

	err := locks.Partitions("orders", 3).Run(ctx, func(ctx context.Context, partition int) error {
		started <- partition
		<-ctx.Done()
		return nil
	})
	fmt.Println("cancelled:", errors.Is(err, context.Canceled))
	// Output:
	// working on: [0 1 2]
	// cancelled: true
}

// A job that every machine schedules runs until it has succeeded once.
func ExampleClient_OncePer() {
	locks, done := connect()
	defer done()

	for machine, outcome := range []error{errors.New("disk full"), nil, nil} {
		ran, err := locks.OncePer("report", 365*24*time.Hour).Do(context.Background(), func(context.Context) error { return outcome })
		fmt.Println(machine, ran, err)
	}
	// Output:
	// 0 true disk full
	// 1 true <nil>
	// 2 false <nil>
}

func ExampleLabel() {
	locks, done := connect()
	defer done()

	check(locks.Mutex("import").Do(context.Background(), func(ctx context.Context) error {
		holder := must(locks.Inspect(ctx, "import")).Holders[0]
		fmt.Println(holder.Label, "for", time.Since(holder.Since).Round(time.Minute))
		return nil
	}, redlatch.Label("nightly import")))
	// Output: nightly import for 0s
}

func ExampleClient_Revoke() {
	locks, done := connect()
	defer done()
	ctx := context.Background()
	hold := must(locks.Mutex("import").Lock(ctx))

	must(locks.Revoke(ctx, "import", "wrong file"))
	<-hold.Context().Done()
	fmt.Println(context.Cause(hold.Context()))
	fmt.Println("still held:", hold.Held())
	check(hold.Unlock())
	// Output:
	// redlatch: lock "import": revoked: "wrong file"
	// still held: true
}

func ExampleClient_Shutdown() {
	locks, done := connect()
	defer done()
	job := must(locks.Mutex("job").Lock(context.Background()))
	go func() {
		fmt.Println("the job ends")
		check(job.Unlock())
	}()

	check(locks.Shutdown(context.Background()))
	fmt.Println("shut down")
	// Output:
	// the job ends
	// shut down
}

func ExampleAny() {
	locks, done := connect()
	defer done()
	gpu := redlatch.Any(locks.Mutex("gpu:0"), locks.Mutex("gpu:1"))

	first, second := must(gpu.Lock(context.Background())), must(gpu.Lock(context.Background()))
	fmt.Println(first.Name(), second.Name())
	check(errors.Join(first.Unlock(), second.Unlock()))
	// Output: gpu:0 gpu:1
}

func ExampleRWMutex_Upgradeable() {
	locks, done := connect()
	defer done()
	prices, stale := locks.RWMutex("prices"), true

	check(prices.Upgradeable().Do(context.Background(), func(ctx context.Context) error {
		if !stale {
			return nil
		}
		return prices.Writer().Do(ctx, func(context.Context) error {
			fmt.Println("refreshed, with no other writer in between")
			return nil
		})
	}))
	// Output: refreshed, with no other writer in between
}
