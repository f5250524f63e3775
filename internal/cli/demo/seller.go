package demo

import (
	"context"
	"encoding/json"
	"io"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/cli/connect"
)

// SellerArg is the argument with which this program runs itself as a seller.
// Given that argument, it must call [Sell].
const SellerArg = "__seller"

// sellerConfig is the first thing that a seller reads. It comes through a pipe
// because it may hold a password.
type sellerConfig struct {
	Seller int
	Config connect.Config
	Stock  string // the key that counts the tickets left
	Lock   string // empty for none
}

// A report is a line from a seller. After ready and reserved it waits for an answer.
type report struct {
	Seller int
	Step   step
	Ticket int
}

type step int

const (
	ready    step = iota // to begin selling
	reserved             // it has read the stock, and waits for the buyer to pay
	sold                 // it has written the stock back
	soldOut              // it has read a stock of none, and ends
)

// Sell does a seller's work: it sells tickets until there are none.
func Sell(stdin io.Reader, stdout io.Writer) error {
	in, out := json.NewDecoder(stdin), json.NewEncoder(stdout)
	var o sellerConfig
	if err := in.Decode(&o); err != nil {
		return err
	}
	conn, err := o.Config.Open(redlatch.WithWatchdogLease(lease))
	if err != nil {
		return err
	}
	defer conn.Close()
	rdb := conn.Targets[0].Redis

	ask := func(r report) error {
		if err := out.Encode(r); err != nil {
			return err
		}
		return in.Decode(new(bool))
	}
	left := tickets
	sellOne := func(ctx context.Context) (err error) {
		left, err = rdb.Get(ctx, o.Stock).Int()
		if err != nil || left == 0 {
			return err
		}
		ticket := tickets - left + 1
		if err := ask(report{o.Seller, reserved, ticket}); err != nil {
			return err
		}
		if err := rdb.Set(ctx, o.Stock, left-1, time.Hour).Err(); err != nil {
			return err
		}
		return out.Encode(report{o.Seller, sold, ticket})
	}

	ctx, cancel := context.WithTimeout(context.Background(), saleTimeout)
	defer cancel()
	for err = ask(report{Seller: o.Seller, Step: ready}); err == nil && left > 0; {
		if o.Lock == "" {
			err = sellOne(ctx)
		} else {
			err = conn.Locks.Mutex(o.Lock).Do(ctx, sellOne)
		}
	}
	if err != nil {
		return err
	}
	return out.Encode(report{Seller: o.Seller, Step: soldOut})
}
