package consumer_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"maps"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/examples/consumer"
	"github.com/redlatch/redlatch/examples/internal/setup"
)

// Three workers join and one leaves, while payments of 1 keep coming. Each payment is counted once.
func Example() {
	ctx, server := context.Background(), setup.StartRedis()
	defer server.Close()
	db, remove := setup.OpenDatabase()
	defer remove()
	setup.Must(db.Exec(consumer.Schema))
	streams, partitions := redis.NewClient(&redis.Options{Addr: server.Addr()}), consumer.Partitions(server.Locks())

	stops := map[string]func(){}
	join := func(name string) {
		ctx, cancel := context.WithCancel(ctx)
		worker, returned := consumer.Worker{Name: name, Locks: server.Locks(), Streams: streams, DB: db}, make(chan error)
		go func() { returned <- worker.Run(ctx) }()
		stops[name] = func() {
			cancel()
			if err := <-returned; !errors.Is(err, context.Canceled) {
				log.Fatal(err)
			}
		}
	}
	leave := func(name string) {
		stops[name]()
		delete(stops, name)
	}
	published := 0
	publishUntilEven := func(event string) {
		for {
			published++
			if err := consumer.Publish(ctx, streams, fmt.Sprint("account-", published%20), 1); err != nil {
				log.Fatal(err)
			}
			if shares, even := sharesOf(setup.Must(partitions.Owners(ctx)), slices.Collect(maps.Keys(stops))); even {
				fmt.Println(event, shares)
				return
			}
			time.Sleep(5 * time.Millisecond)
		}
	}

	for _, name := range []string{"a", "b", "c"} {
		join(name)
		publishUntilEven(name + " joins:")
	}
	leave("a")
	publishUntilEven("a leaves:")

	for total(db) < published {
		time.Sleep(5 * time.Millisecond)
	}
	leave("b")
	leave("c")
	fmt.Println("payments counted twice:", total(db)-published)
	// Output:
	// a joins: map[a:[0 1 2 3 4 5]]
	// b joins: map[a:[0 1 2] b:[3 4 5]]
	// c joins: map[a:[0 1] b:[3 4] c:[2 5]]
	// a leaves: map[b:[0 3 4] c:[1 2 5]]
	// payments counted twice: 0
}

// A worker that was paused past its lease wakes with a batch in hand, which the next owner reads too.
func ExampleCommit() {
	ctx := context.Background()
	db, remove := setup.OpenDatabase()
	defer remove()
	setup.Must(db.Exec(consumer.Schema))

	const shard, paused, next = 0, 41, 42
	batch := []redis.XMessage{{ID: "1-0", Values: map[string]any{"account": "ada", "amount": "5"}}}
	setup.Must(consumer.Claim(ctx, db, shard, paused))
	setup.Must(consumer.Claim(ctx, db, shard, next))
	fmt.Println("the paused one is refused:", errors.Is(consumer.Commit(ctx, db, shard, paused, batch), consumer.ErrStale))
	fmt.Println("the next:", consumer.Commit(ctx, db, shard, next, batch))
	fmt.Println("total:", total(db))
	// Output:
	// the paused one is refused: true
	// the next: <nil>
	// total: 5
}

// sharesOf returns each worker's shards, and whether all have the same number.
func sharesOf(owners []redlatch.Holder, workers []string) (shares map[string][]int, even bool) {
	shares = map[string][]int{}
	for shard, owner := range owners {
		shares[owner.Label] = append(shares[owner.Label], shard)
	}
	return shares, !slices.ContainsFunc(workers, func(w string) bool { return len(shares[w]) != consumer.Shards/len(workers) })
}

func total(db *sql.DB) (sum int) {
	if err := db.QueryRow(`SELECT COALESCE(SUM(total), 0) FROM totals`).Scan(&sum); err != nil {
		log.Fatal(err)
	}
	return sum
}
