package redlatchtest_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/redlatchtest"
)

// This checks that some work stops when its lock is lost.
func Example() {
	// In a test, all of this is: locks := redlatchtest.New(t)
	server, err := redlatchtest.StartServer(0)
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	rdb := redis.NewClient(&redis.Options{Addr: server.Addr()})
	defer rdb.Close()
	locks, err := redlatch.New(rdb)
	if err != nil {
		log.Fatal(err)
	}
	defer locks.Close()

	err = locks.Mutex("order:42").Do(context.Background(), func(ctx context.Context) error {
		for parcel := 1; ctx.Err() == nil; parcel++ {
			fmt.Println("shipped parcel", parcel)
			if parcel == 2 {
				hold, _ := redlatch.HoldFrom(ctx)
				if err := redlatchtest.Lose(locks, hold); err != nil {
					return err
				}
			}
		}
		return nil
	})
	fmt.Println("lost:", errors.Is(err, redlatch.ErrLost))
	// Output:
	// shipped parcel 1
	// shipped parcel 2
	// lost: true
}
