// Package consumer shows workers that share the shards of a queue, and may come and go at any time. Each shard is a
// Redis stream, and one worker at a time adds its entries to the totals in a SQL database, in order and once each.
package consumer

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"hash/crc32"
	"log/slog"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
)

// Shards is the number of streams, and so the most workers that can have something to do.
const Shards = 6

// Schema has, for each shard, the last entry that has been counted and the highest token that has touched it.
const Schema = `
CREATE TABLE offsets (shard INTEGER PRIMARY KEY, entry TEXT NOT NULL DEFAULT '0', token BIGINT NOT NULL);
CREATE TABLE totals (account TEXT PRIMARY KEY, total INTEGER NOT NULL)`

// ErrStale means that a later owner has taken the shard over.
var ErrStale = errors.New("the shard has a newer token")

// Partitions has one partition for each shard.
func Partitions(locks *redlatch.Client, opts ...redlatch.Option) *redlatch.Partitions {
	return locks.Partitions("payments", Shards, opts...)
}

func stream(shard int) string { return fmt.Sprintf("payments:stream:%d", shard) }

// Publish adds a payment to its account's shard, which keeps each account's payments in order.
func Publish(ctx context.Context, rdb redis.Cmdable, account string, amount int) error {
	shard := int(crc32.ChecksumIEEE([]byte(account)) % Shards)
	return rdb.XAdd(ctx, &redis.XAddArgs{Stream: stream(shard), Values: []any{"account", account, "amount", amount}}).Err()
}

// A Worker is one process of the service.
type Worker struct {
	Name  string
	Locks *redlatch.Client
	// Streams is not the client that Locks has, since each shard's read blocks one of its connections.
	Streams redis.Cmdable
	DB      *sql.DB
}

// Run consumes this worker's share of the shards, which changes with the other workers, until ctx ends.
func (w Worker) Run(ctx context.Context) error {
	return Partitions(w.Locks, redlatch.Label(w.Name)).Run(ctx, func(ctx context.Context, shard int) error {
		hold, _ := redlatch.HoldFrom(ctx)
		// To return an error would stop the worker's other shards too, so it tries again for as long as it has this one.
		for ctx.Err() == nil {
			err := w.consume(ctx, shard, hold.Token())
			select {
			case <-ctx.Done():
			case <-time.After(time.Second):
				slog.Warn("consuming again", "shard", shard, "after", err)
			}
		}
		return nil
	})
}

// consume goes on from where the shard's last owner has stopped.
func (w Worker) consume(ctx context.Context, shard int, token int64) error {
	offset, err := Claim(ctx, w.DB, shard, token)
	for err == nil {
		offset, err = w.consumeBatch(ctx, shard, token, offset)
	}
	return err
}

func (w Worker) consumeBatch(ctx context.Context, shard int, token int64, offset string) (next string, err error) {
	// A blocked read does not end with its context, so Block is how long the shard may take to move.
	read, err := w.Streams.XRead(ctx, &redis.XReadArgs{Streams: []string{stream(shard), offset}, Count: 100, Block: 100 * time.Millisecond}).Result()
	if errors.Is(err, redis.Nil) {
		return offset, nil
	} else if err != nil {
		return "", err
	}
	entries := read[0].Messages
	return entries[len(entries)-1].ID, Commit(ctx, w.DB, shard, token, entries)
}

// Claim returns a shard's offset, and leaves the token there. No earlier owner can commit after that.
func Claim(ctx context.Context, db *sql.DB, shard int, token int64) (offset string, err error) {
	err = db.QueryRowContext(ctx, `INSERT INTO offsets (shard, token) VALUES ($1, $2)
		ON CONFLICT (shard) DO UPDATE SET token = $2 WHERE offsets.token <= $2 RETURNING entry`, shard, token).Scan(&offset)
	if errors.Is(err, sql.ErrNoRows) {
		return "", ErrStale
	}
	return offset, err
}

// Commit counts entries and moves the offset past them in one transaction, unless the shard has a later owner.
func Commit(ctx context.Context, db *sql.DB, shard int, token int64, entries []redis.XMessage) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // After Commit it does nothing.

	err = tx.QueryRowContext(ctx, `UPDATE offsets SET entry = $3 WHERE shard = $1 AND token = $2 RETURNING shard`,
		shard, token, entries[len(entries)-1].ID).Scan(&shard)
	if errors.Is(err, sql.ErrNoRows) {
		return ErrStale
	} else if err != nil {
		return err
	}
	for _, entry := range entries {
		_, err = tx.ExecContext(ctx, `INSERT INTO totals (account, total) VALUES ($1, $2)
			ON CONFLICT (account) DO UPDATE SET total = totals.total + $2`, entry.Values["account"], entry.Values["amount"])
		if err != nil {
			return err
		}
	}
	return tx.Commit()
}
