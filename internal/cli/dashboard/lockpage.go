package dashboard

import (
	"context"
	"errors"
	"net/http"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/cli/text"
)

const holdersInPage = 100

// A detail is what a lock's own page reads.
type detail struct {
	lock *lock
	// notALock is why there is no lock. Redis has answered, so it is no outage.
	notALock error
	history  history
	// noHistory is why the history could not be read, which is no reason to hide the holders.
	noHistory error
}

func readDetail(ctx context.Context, config Config, name string) (detail, error) {
	status, err := config.Locks.Inspect(ctx, name)
	if errors.Is(err, redlatch.ErrInvalid) || errors.Is(err, redlatch.ErrWrongKind) {
		return detail{notALock: err}, nil
	} else if err != nil {
		return detail{}, err
	}
	records, err := config.Locks.History(ctx, name)
	return detail{lock: newLock(status, config.Quorum), history: newHistory(records), noHistory: err}, nil
}

type lockPage struct {
	frame
	Name     string
	NotALock string

	Lock    *lock
	Holders part[redlatch.Holder]
	Queue   part[redlatch.Waiter]
	// ForgetLine is the command that clears the lock's stored outcome, if any command can.
	ForgetLine string

	// Scan says where the Chain is from, which is not the reading that the rest is from.
	Scan      frame
	Chain     chain
	CutQueues int

	History   history
	Timeline  timeline
	NoHistory string
}

func (d *dashboard) serveLock(w http.ResponseWriter, r *http.Request) {
	name := r.FormValue("name")
	scanned := make(chan reading[*scan], 1)
	go func() { scanned <- d.scans.get(r.Context(), pageTimeout) }()
	latest := d.details.of(name).get(r.Context(), pageTimeout)

	page := lockPage{frame: frameOf(d, text.Visible(name), latest), Name: name, Lock: latest.value.lock}
	status := page.status()
	if why := latest.value.notALock; why != nil && status == http.StatusOK {
		page.NotALock, status = text.Cause(why), http.StatusNotFound
	}
	if l := page.Lock; l != nil {
		page.Grace, page.Holders = l.Grace, first(holdersInPage, l.Holders)
		page.Queue = part[redlatch.Waiter]{l.Queue, max(l.Waiters-len(l.Queue), 0)}
		page.ForgetLine = text.ForgetLine(name, d.Prefix, true)
		page.History, page.NoHistory = latest.value.history, d.cause(latest.value.noHistory)
		page.Timeline = newTimeline(page.History, l.Holders, latest.at)

		s := <-scanned
		page.Scan = frameOf(d, "", s)
		if s.err == nil {
			page.Chain, page.CutQueues = s.value.waits.chainFrom(l), s.value.waits.cutQueues
		}
	}
	render(w, status, "lock.html", page)
}
