package dashboard

import (
	"bytes"
	"context"
	"errors"
	"html/template"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/cli/text"
)

const (
	// A page is this long at most, however many locks and holders there are.
	locksInList   = 200
	holdersInList = 3
	holdersInPage = 100
	// pagePatience is how long a page waits for a fresh reading before it shows the last one.
	pagePatience = time.Second
)

// pages are parsed on first use, since every other command has this package too.
var pages = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"visible": text.Visible, "span": text.Span, "ago": text.Ago, "state": text.State, "renewed": text.Renewed,
		"count": text.Count, "process": text.Process, "held": text.Held, "by": text.By, "grace": text.Grace,
		"inc":   func(i int) int { return i + 1 },
		"clock": func(t time.Time) string { return t.Format("Jan 2 15:04:05 MST") },
		"first": func(n int, holders []redlatch.Holder) []redlatch.Holder { return holders[:min(n, len(holders))] },
		"after": func(n int, holders []redlatch.Holder) int { return max(len(holders)-n, 0) },
	}).ParseFS(assets, "assets/*.html"))
})

// A frame is what every page says about where its content is from.
type frame struct {
	Title, Server string
	RefreshMS     int64
	// At is when the content was read, or zero if there is none.
	At time.Time
	// Late is true if a newer reading is overdue.
	Late bool
	// Trouble is why the latest reading failed, as they have since TroubleSince.
	Trouble      string
	TroubleSince time.Time
	// Grace is what was left of a grace period that bears on the content.
	Grace time.Duration
}

func frameOf[T any](d *dashboard, title string, r reading[T]) frame {
	f := frame{Title: title, Server: d.Server, RefreshMS: d.Interval.Milliseconds(), At: r.at, TroubleSince: r.failingSince}
	f.Late = time.Since(r.at) > d.Interval+2*r.took+pagePatience
	if r.err != nil && !errors.Is(r.err, errNoAnswerYet) {
		f.Trouble = text.Cause(d.Explain(r.err))
	}
	return f
}

func (f frame) status() int {
	if f.Trouble != "" || f.At.IsZero() {
		return http.StatusServiceUnavailable
	}
	return http.StatusOK
}

func render(w http.ResponseWriter, status int, name string, data any) {
	var page bytes.Buffer
	if err := pages().ExecuteTemplate(&page, name, data); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = page.WriteTo(w) // The viewer may have left.
}

func (d *dashboard) serveList(w http.ResponseWriter, r *http.Request) {
	latest := d.scans.get(r.Context(), pagePatience)
	page := struct {
		frame
		Filter                                string
		ByAge                                 bool
		Locks                                 []*lock
		Matches, Total, Waiters, Silent, Most int
	}{frame: frameOf(d, "Locks", latest), Filter: r.FormValue("q"), ByAge: r.FormValue("sort") == "age", Most: holdersInList}
	if s := latest.value; s != nil {
		page.Grace = s.grace
		ordered := s.byContention
		if page.ByAge {
			ordered = s.byAge
		}
		page.Locks, page.Matches = matching(ordered, page.Filter, locksInList)
		page.Total, page.Waiters, page.Silent = len(ordered), s.waiters, s.states[redlatch.StateNotRenewing]
	}
	render(w, page.status(), "list.html", page)
}

// A detail is what a lock's own page reads.
type detail struct {
	lock    *lock
	records []redlatch.Record
	// noHistory is why the history could not be read, which is no reason to hide the holders.
	noHistory error
}

func readDetail(ctx context.Context, client *redlatch.Client, name string) (detail, error) {
	status, err := client.Inspect(ctx, name)
	if err != nil {
		return detail{}, err
	}
	records, err := client.History(ctx, name)
	return detail{newLock(status), records[max(len(records)-recordsShown, 0):], err}, nil
}

func (d *dashboard) serveLock(w http.ResponseWriter, r *http.Request) {
	name := r.FormValue("name")
	scanned := make(chan *scan, 1)
	go func() { scanned <- d.scans.get(r.Context(), pagePatience).value }()
	latest := d.details.of(name).get(r.Context(), pagePatience)
	if errors.Is(latest.err, redlatch.ErrInvalid) || errors.Is(latest.err, redlatch.ErrWrongKind) {
		http.Error(w, text.Cause(latest.err), http.StatusNotFound)
		return
	}
	page := struct {
		frame
		Lock      *lock
		Most      int
		Waits     *wait
		Timeline  timeline
		Records   []redlatch.Record
		NoHistory error
	}{frame: frameOf(d, text.Visible(name), latest), Lock: latest.value.lock, Most: holdersInPage, NoHistory: latest.value.noHistory}
	if s := <-scanned; s != nil && page.Lock != nil {
		waits := s.waitsFrom(page.Lock)
		page.Waits = &waits
	}
	if page.Lock != nil {
		page.Grace = page.Lock.Grace
		page.Timeline = newTimeline(latest.value.records, page.Lock.Holders, latest.at)
		page.Records = slices.Clone(latest.value.records)
		slices.Reverse(page.Records)
	}
	render(w, page.status(), "lock.html", page)
}
