package dashboard

import (
	"bytes"
	"errors"
	"html/template"
	"net/http"
	"sync"
	"time"

	"github.com/redlatch/redlatch/internal/cli/text"
)

// pageTimeout is how long a page waits for a fresh reading before it shows the last one.
const pageTimeout = time.Second

// pages are parsed on first use, since every other command has this package too.
var pages = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"visible": text.Visible, "pieces": text.Pieces, "span": text.Span, "ago": text.Ago, "state": text.State, "renewed": text.Renewed,
		"permits": text.Count, "process": text.Process, "grace": text.Grace, "outcome": text.Outcome,
		"who": who, "foreign": isForeign, "actor": actorOf,
		"inc":         func(i int) int { return i + 1 },
		"clock":       func(t time.Time) string { return t.Format("Jan 2 15:04:05 MST") },
		"date":        func(t time.Time) string { return t.Format("Jan 2 2006 15:04:05 MST") },
		"slashScript": func() template.JS { return template.JS(slashScript) },
	}).ParseFS(assets, "assets/*.html"))
})

// A frame is what every page says about where its content is from.
type frame struct {
	Title, Server, Prefix, Pattern string
	Quorum, IsList                 bool
	RefreshMS                      int64
	// At is when the content was read, or zero if there is none.
	At time.Time
	// Late is true if a newer reading is overdue.
	Late bool
	// Failure is why the latest reading failed, as they have since FailureSince.
	Failure      string
	FailureSince time.Time
	// Grace is what was left of a grace period that bears on the content.
	Grace time.Duration
}

func frameOf[T any](d *dashboard, title string, r reading[T]) frame {
	return frame{
		Title: title, Server: d.Server, Prefix: d.Prefix, Pattern: d.Pattern, Quorum: d.Quorum, RefreshMS: d.Interval.Milliseconds(),
		At: r.at, Late: time.Since(r.at) > d.Interval+2*r.took+pageTimeout, Failure: d.cause(r.err), FailureSince: r.failingSince,
	}
}

// cause puts every failure to read Redis into words. It is empty unless a read has failed.
func (d *dashboard) cause(err error) string {
	if err == nil || errors.Is(err, errNoAnswerYet) {
		return ""
	}
	return text.Cause(d.Explain(err))
}

func (f frame) status() int {
	if f.Failure != "" || f.At.IsZero() {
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
