// Package setup gives the examples a Redis and a database, so that they run with neither installed.
package setup

import (
	"database/sql"
	"log"
	"os"
	"path/filepath"

	"github.com/redis/go-redis/v9"
	_ "modernc.org/sqlite" // It registers the driver.

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/redlatchtest"
)

// Must ends the example on an error.
func Must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// Redis is an embedded server.
type Redis struct{ *redlatchtest.Server }

// StartRedis starts one on a free port.
func StartRedis() Redis { return Redis{Must(redlatchtest.StartServer(0))} }

// Locks returns a new client, as each process of a service would have.
func (r Redis) Locks(opts ...redlatch.ClientOption) *redlatch.Client {
	return Must(redlatch.New(redis.NewClient(&redis.Options{Addr: r.Addr()}), opts...))
}

// OpenDatabase returns an empty SQLite database, and a function that removes it.
func OpenDatabase() (db *sql.DB, remove func()) {
	dir := Must(os.MkdirTemp("", "example"))
	db = Must(sql.Open("sqlite", filepath.Join(dir, "db")+"?_pragma=busy_timeout(10000)"))
	return db, func() {
		db.Close()
		os.RemoveAll(dir)
	}
}
