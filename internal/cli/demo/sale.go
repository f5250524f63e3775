package demo

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	"github.com/redis/go-redis/v9"
)

// A seller is a process, as the sale sees it.
type seller struct {
	*exec.Cmd
	answers *json.Encoder
}

// goOn answers a report. A seller that cannot hear it is missed at the end of the sale.
func (s seller) goOn() { _ = s.answers.Encode(true) }

// holdSale stocks the tickets and has new sellers sell them. It plays the buyers.
func holdSale(ctx context.Context, w io.Writer, rdb redis.UniversalClient, o sellerConfig) (*ledger, error) {
	ctx, cancel := context.WithTimeout(ctx, saleTimeout)
	defer cancel()
	if err := rdb.Set(ctx, o.Stock, tickets, time.Hour).Err(); err != nil {
		return nil, fmt.Errorf("stock the tickets: %w", err)
	}

	// One pipe for all, so that reports arrive in the order in which they were made.
	reports, reportTo, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer reports.Close()
	var processes []seller
	defer func() {
		cancel()
		for _, s := range processes {
			_ = s.Wait() // the reports have told how it did
		}
	}()
	for o.Seller = range sellers {
		var s seller
		s, err = startSeller(ctx, o, reportTo)
		if err != nil {
			break
		}
		processes = append(processes, s)
	}
	reportTo.Close()
	if err != nil {
		return nil, fmt.Errorf("start a seller: %w", err)
	}

	book, err := follow(w, json.NewDecoder(reports), processes, o.Lock != "")
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return book, err
}

func startSeller(ctx context.Context, o sellerConfig, reportTo *os.File) (seller, error) {
	self, err := os.Executable()
	if err != nil {
		return seller{}, err
	}
	cmd := exec.CommandContext(ctx, self, SellerArg)
	cmd.Stdout, cmd.Stderr = reportTo, os.Stderr
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return seller{}, err
	}
	if err := cmd.Start(); err != nil {
		return seller{}, err
	}
	s := seller{cmd, json.NewEncoder(stdin)}
	return s, s.answers.Encode(o)
}

// follow answers the sellers' reports until all have ended, and writes the timeline.
func follow(w io.Writer, reports *json.Decoder, processes []seller, kill bool) (*ledger, error) {
	book, began := newLedger(), time.Now()
	starting, working := len(processes), len(processes)
	for {
		var r report
		if err := reports.Decode(&r); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, fmt.Errorf("read a seller's report: %w", err)
		}
		who := processes[r.Seller]
		tell := func(format string, args ...any) {
			fmt.Fprintf(w, "  %5.2fs  seller %c (pid %d) %s\n", time.Since(began).Seconds(), 'A'+r.Seller, who.Process.Pid, fmt.Sprintf(format, args...))
		}
		switch r.Step {
		case ready:
			starting--
			if starting == 0 {
				began = time.Now()
				for _, s := range processes {
					s.goOn()
				}
			}
		case reserved:
			book.reserve(r.Seller)
			if !kill || r.Ticket != fatalTicket {
				time.AfterFunc(payment, who.goOn)
				break
			}
			if err := who.Process.Kill(); err != nil {
				return nil, fmt.Errorf("kill a seller: %w", err)
			}
			kill, working = false, working-1
			book.abandon(r.Seller)
			tell("is killed while holding the lock; the others wait out its lease")
		case sold:
			timesSold := book.sell(r.Seller, r.Ticket)
			if timesSold > 1 {
				tell("sells ticket %d AGAIN", r.Ticket)
			} else {
				tell("sells ticket %d", r.Ticket)
			}
		case soldOut:
			working--
		}
	}
	if working > 0 {
		return nil, fmt.Errorf("%d of the sellers failed", working)
	}
	return book, nil
}
