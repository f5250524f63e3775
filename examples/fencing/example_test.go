package fencing_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/redlatch/redlatch/examples/fencing"
	"github.com/redlatch/redlatch/examples/internal/setup"
)

// One seller loses its lock between its read and its write, and another sells meanwhile.
func Example() {
	ctx, redis := context.Background(), setup.StartRedis()
	defer redis.Close()
	db, remove := setup.OpenDatabase()
	defer remove()
	setup.Must(db.Exec(fencing.Schema + `; INSERT INTO stock (sku, count) VALUES ('mug', 10)`))

	paused, other := redis.Locks(), redis.Locks()
	err := fencing.Change(ctx, paused, db, "mug", func(count int) int {
		setup.Must(other.ForceUnlock(ctx, "stock:mug"))
		fmt.Println("the other:", fencing.Change(ctx, other, db, "mug", func(count int) int { return count - 3 }))
		return count - 1
	})
	fmt.Println("the paused one is refused:", errors.Is(err, fencing.ErrStale))

	var count int
	err = db.QueryRow(`SELECT count FROM stock`).Scan(&count)
	fmt.Println("left:", count, err)
	// Output:
	// the other: <nil>
	// the paused one is refused: true
	// left: 7 <nil>
}
