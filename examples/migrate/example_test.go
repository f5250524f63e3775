package migrate_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing/fstest"

	"github.com/pressly/goose/v3"

	"github.com/redlatch/redlatch/examples/internal/setup"
	"github.com/redlatch/redlatch/examples/migrate"
)

var migrations = fstest.MapFS{
	"1_orders.sql": {Data: []byte("-- +goose Up\nCREATE TABLE orders (id INTEGER PRIMARY KEY);")},
	"2_total.sql":  {Data: []byte("-- +goose Up\nALTER TABLE orders ADD COLUMN total INTEGER;")},
}

// Five processes start at once. One migrates, and the others wait for it and find nothing left to do.
func Example() {
	redis := setup.StartRedis()
	defer redis.Close()
	db, remove := setup.OpenDatabase()
	defer remove()

	applied := make([]int, 5)
	var processes sync.WaitGroup
	for i := range applied {
		processes.Go(func() {
			provider := setup.Must(goose.NewProvider(goose.DialectSQLite3, db, migrations))
			applied[i] = setup.Must(migrate.Up(context.Background(), redis.Locks(), provider))
		})
	}
	processes.Wait()
	slices.Sort(applied)
	fmt.Println(applied)
	// Output: [0 0 0 0 2]
}
