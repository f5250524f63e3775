// Package demo has separate processes sell tickets, without a lock and with one.
package demo

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/redlatch/redlatch/internal/cli/connect"
)

const (
	tickets     = 6
	sellers     = 3
	fatalTicket = 3 // in the locked sale, the first to reserve it is killed

	lease       = 2 * time.Second
	payment     = 80 * time.Millisecond
	saleTimeout = time.Minute // reached only if a sale is stuck
)

// ErrWentWrong means that the sale under the lock did not sell each ticket once.
var ErrWentWrong = errors.New("the sale went wrong despite the lock")

// Run holds both sales on conn, which was opened from config, and tells w how they go.
func Run(ctx context.Context, w io.Writer, conn *connect.Conn, config connect.Config) error {
	name := "redlatch-demo:" + rand.Text()
	if _, err := conn.Locks.Inspect(ctx, name); err != nil {
		return err
	}
	o := sellerConfig{Config: config, Stock: config.Prefix + name + ":stock"}
	rdb := conn.Targets[0].Redis
	defer rdb.Del(context.WithoutCancel(ctx), o.Stock)

	fmt.Fprintf(w, "%d processes sell %d tickets, on %s.\n", sellers, tickets, conn.Targets[0].Label)
	fmt.Fprint(w, "Each reads the stock, takes the payment, and writes the stock back.\n\nWith no lock:\n")
	book, err := holdSale(ctx, w, rdb, o)
	if err != nil {
		return err
	}
	fmt.Fprintf(w, "Sold %d of %d tickets: %d too many.\n", book.total, tickets, book.total-tickets)

	fmt.Fprintf(w, "\nWith a lock, on a lease of %v:\n", lease)
	o.Lock = name
	book, err = holdSale(ctx, w, rdb, o)
	if err == nil {
		err = book.audit()
	}
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("%w: %w", ErrWentWrong, err)
	}
	if err == nil {
		fmt.Fprintf(w, "Sold %d of %d tickets, each once, though a holder was killed.\n", book.total, tickets)
	}
	return err
}
