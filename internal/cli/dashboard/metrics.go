package dashboard

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/cli/text"
	redisstore "github.com/redlatch/redlatch/internal/store/redis"
)

const (
	// metricsPatience leaves room within Prometheus's usual limit of ten seconds, and is above
	// the five after which a silent server is an outage.
	metricsPatience = 7 * time.Second

	// Only a few locks get series of their own, and not those that come and go all the time.
	namedLocks = 20
	namedAge   = 10 * time.Second
	namedWait  = time.Second
	namedQueue = 5
)

// labelEscaper is that of Prometheus's text format.
var labelEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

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
	fmt.Fprintf(g.w, "%s{%s=\"%s\"} %v\n", g.name, label, labelEscaper.Replace(labelValue), value)
}

// serveMetrics leaves out what it does not know, since a zero would read as "no locks".
func (d *dashboard) serveMetrics(w http.ResponseWriter, r *http.Request) {
	latest := d.scans.get(r.Context(), metricsPatience)
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	up := newGauge(w, "up", "Whether the latest scan of the locks succeeded.")
	if latest.err != nil {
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
	newGauge(w, "waiters", "Places in the queues of all locks.").set(s.waiters)

	ages, room := newGauge(w, "lock_age_seconds", "For how long the oldest locks have been held, leaders and finished work aside."), namedLocks
	for _, l := range s.byAge {
		if age := workingFor(l, latest.at); age > 0 && room > 0 {
			ages.setFor("name", text.Visible(l.Name), age.Round(time.Second).Seconds())
			room--
		}
	}
	queues := newGauge(w, "lock_waiters", "Places in the longest queues.")
	for _, l := range s.byContention[:min(len(s.byContention), namedLocks)] {
		if l.Waiters >= namedQueue || len(l.Queue) > 0 && latest.at.Sub(l.Queue[0].Since) >= namedWait {
			queues.setFor("name", text.Visible(l.Name), l.Waiters)
		}
	}
}

// workingFor is the age of the oldest holder that is expected to let go, or zero if that is below namedAge.
func workingFor(l *lock, now time.Time) time.Duration {
	for _, h := range l.Holders {
		if !h.Since.IsZero() && h.State != redlatch.StateKept && now.Sub(h.Since) >= namedAge && redisstore.ParseOwner(h.Owner).Token == 0 {
			return now.Sub(h.Since)
		}
	}
	return 0
}
