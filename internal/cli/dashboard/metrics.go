package dashboard

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/cli/text"
)

const (
	// metricsTimeout leaves room within Prometheus's usual limit of ten seconds, and is above
	// the five after which a silent server is an outage.
	metricsTimeout = 7 * time.Second

	// Only a few locks get series of their own, and not those that come and go all the time.
	namedLocks = 20
	namedAge   = 10 * time.Second
	namedWait  = time.Second
	namedQueue = 5
)

// labelEscaper is that of Prometheus's text format.
var labelEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// labelOf returns a label's value, which is UTF-8 on one line whatever the text is.
func labelOf(value string) string { return `"` + labelEscaper.Replace(text.Visible(value)) + `"` }

// A gauge writes the samples of one metric.
type gauge struct {
	w    io.Writer
	name string
}

func newGauge(w io.Writer, name, help string) gauge {
	fmt.Fprintf(w, "# HELP redlatch_%s %s\n# TYPE redlatch_%[1]s gauge\n", name, help)
	return gauge{w, "redlatch_" + name}
}

func (g gauge) set(value any) { fmt.Fprintln(g.w, g.name, value) }

func (g gauge) setFor(label, labelValue string, value any) {
	fmt.Fprintf(g.w, "%s{%s=%s} %v\n", g.name, label, labelOf(labelValue), value)
}

// serveMetrics leaves out what it does not know, since a zero would read as "no locks".
func (d *dashboard) serveMetrics(w http.ResponseWriter, r *http.Request) {
	latest := d.scans.get(r.Context(), metricsTimeout)
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	scope := newGauge(w, "scope_info", "Which locks the other metrics are about.")
	fmt.Fprintf(w, "%s{prefix=%s,pattern=%s} 1\n", scope.name, labelOf(d.Prefix), labelOf(cmp.Or(d.Pattern, "*")))
	up := newGauge(w, "up", "Whether the latest scan of the locks succeeded.")
	if errors.Is(latest.err, errNoAnswerYet) {
		return // The first scan is slow, and has neither failed nor succeeded.
	} else if latest.err != nil {
		up.set(0)
		return
	}
	up.set(1)
	newGauge(w, "scan_duration_seconds", "How long the latest scan took.").set(latest.took.Seconds())
	newGauge(w, "scan_age_seconds", "How long ago it ended.").set(time.Since(latest.at).Seconds())

	s := latest.value
	if s.grace > 0 || s.graceErr == nil {
		newGauge(w, "grace_seconds", "For how much longer a server that has restarted or is new grants no lock.").set(s.grace.Seconds())
	}
	locks := newGauge(w, "locks", "Locks that are held.")
	for _, kind := range []redlatch.Kind{redlatch.KindMutex, redlatch.KindRead, redlatch.KindWrite, redlatch.KindSemaphore} {
		locks.setFor("kind", string(kind), s.kinds[kind])
	}
	holders := newGauge(w, "holders", "Holders of all locks.")
	for _, state := range []redlatch.HolderState{redlatch.StateRunning, redlatch.StateNotRenewing, redlatch.StateKept, redlatch.StateLeased, ""} {
		holders.setFor("state", cmp.Or(string(state), "unknown"), s.states[state])
	}
	if !d.Quorum {
		newGauge(w, "waiters", "Places in the queues of all locks.").set(s.waiting.Seen)
	}
	d.writeNamed(w, s, latest.at)
}

// writeNamed writes the series of single locks, and how many more locks would have had one.
func (d *dashboard) writeNamed(w io.Writer, s *scan, now time.Time) {
	var old, queued part[*lock]
	for _, l := range s.byAge {
		if workingFor(l, now) > 0 {
			old.add(namedLocks, l)
		}
	}
	for _, l := range s.byContention {
		if l.Waiters >= namedQueue || len(l.Queue) > 0 && now.Sub(l.Queue[0].Since) >= namedWait {
			queued.add(namedLocks, l)
		}
	}
	ages := newGauge(w, "lock_age_seconds", "For how long the oldest locks have been held, leaders and finished work aside.")
	for _, l := range old.Shown {
		ages.setFor("name", l.Name, workingFor(l, now).Round(time.Second).Seconds())
	}
	queues := newGauge(w, "lock_waiters", "Places in the longest queues.")
	for _, l := range queued.Shown {
		queues.setFor("name", l.Name, l.Waiters)
	}
	omitted := newGauge(w, "omitted_locks", "Locks that a metric with a series for each lock has no room for.")
	omitted.setFor("metric", ages.name, old.More)
	if !d.Quorum {
		omitted.setFor("metric", queues.name, queued.More)
	}
}

// workingFor is the age of the oldest holder that is expected to let go, or zero if that is below namedAge.
func workingFor(l *lock, now time.Time) time.Duration {
	for _, h := range l.Holders {
		if !h.Since.IsZero() && h.State != redlatch.StateKept && now.Sub(h.Since) >= namedAge && !isLeader(h) {
			return now.Sub(h.Since)
		}
	}
	return 0
}
