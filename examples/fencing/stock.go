// Package fencing shows a SQL write that a holder cannot make once another has had the lock,
// however long it was paused in between.
package fencing

import (
	"context"
	"database/sql"
	"errors"

	"github.com/redlatch/redlatch"
)

// Schema has a column for the highest token that has touched each row.
const Schema = `CREATE TABLE stock (sku TEXT PRIMARY KEY, count INTEGER NOT NULL, token BIGINT NOT NULL DEFAULT 0)`

// ErrStale means that a later holder has touched the row, or that there is none.
var ErrStale = errors.New("the row has a newer token")

// Change sets an item's count to what decide makes of it.
func Change(ctx context.Context, locks *redlatch.Client, db *sql.DB, sku string, decide func(count int) int) error {
	lock := locks.Mutex("stock:"+sku, redlatch.Fenced())
	return lock.Do(ctx, func(ctx context.Context) error {
		token, _ := redlatch.TokenOf(ctx, lock)

		// The read leaves its token too. Otherwise an earlier holder could still write after it.
		var count int
		err := db.QueryRowContext(ctx, `UPDATE stock SET token = $1 WHERE sku = $2 AND token <= $1 RETURNING count`, token, sku).Scan(&count)
		if err == nil {
			// A write that is already on its way is not stopped by a context, so this one shows that case.
			err = db.QueryRowContext(context.WithoutCancel(ctx),
				`UPDATE stock SET count = $3 WHERE sku = $2 AND token = $1 RETURNING count`, token, sku, decide(count)).Scan(&count)
		}
		if errors.Is(err, sql.ErrNoRows) {
			return ErrStale
		}
		return err
	})
}
