// Package migrate shows a lock around database migrations, for a service whose every
// process migrates when it starts.
package migrate

import (
	"context"
	"time"

	"github.com/pressly/goose/v3"

	"github.com/redlatch/redlatch"
)

// Up applies the migrations that are missing, and returns how many that were. The lock is renewed
// for as long as they take. If it is lost, their context ends, which rolls back the one under way. One that is in no
// transaction, as MySQL's changes of schema are not, may go on beside the next holder's.
func Up(ctx context.Context, locks *redlatch.Client, migrations *goose.Provider) (applied int, err error) {
	err = locks.Mutex("migrate").Do(ctx, func(ctx context.Context) error {
		results, err := migrations.Up(ctx)
		applied = len(results)
		return err
	}, redlatch.Wait(10*time.Minute), redlatch.Label("migrate up"))
	return applied, err
}
