package dashboard

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/store"
)

// holder is a running one, whose owner has its host's name and the lock's.
func holder(name, host string, age time.Duration) redlatch.Holder {
	owner := "0b5e1c3a-7f52-4c1e-9d0a-3f6b8e2a4c71:1:1@" + host + "|0|" + name
	return redlatch.Holder{Owner: owner, Host: host, PID: 1, Count: 1, Since: time.Now().Add(-age), State: redlatch.StateRunning}
}

func heldBy(name, host string, age time.Duration, waitingHosts ...string) *lock {
	s := redlatch.Status{Name: name, Locked: true, Kind: redlatch.KindMutex, Waiters: len(waitingHosts), Holders: []redlatch.Holder{holder(name, host, age)}}
	for _, host := range waitingHosts {
		s.Queue = append(s.Queue, redlatch.Waiter{Host: host, PID: 1, Kind: redlatch.KindMutex, Since: s.Holders[0].Since})
	}
	l := newLock(s, false)
	l.entries = make([]store.Waiter, len(s.Queue))
	return l
}

func showing(all ...*lock) *dashboard {
	s := newScan(all, time.Now())
	return &dashboard{
		Config: Config{Explain: func(err error) error { return err }},
		scans:  newShared(time.Hour, func() (*scan, error) { return s, nil }),
	}
}

func get(handler http.HandlerFunc, target string) string {
	response := httptest.NewRecorder()
	handler(response, httptest.NewRequest(http.MethodGet, target, nil))
	return response.Body.String()
}

func TestAHundredThousandLocksMakeAShortPageAndFewSeries(t *testing.T) {
	all := make([]*lock, 100_000)
	for i := range all {
		all[i] = heldBy(fmt.Sprint("order:", i), "web", time.Duration(i+1)*time.Minute, "other")
	}
	all[7].Waiters = 30
	d := showing(all...)

	page := get(d.serveList, "/")
	if n := strings.Count(page, `href="lock?`); n != locksInList || !strings.Contains(page, "of 100000") {
		t.Errorf("the page has %d locks", n)
	}
	if busiest, oldest := strings.Index(page, ">order:7<"), strings.Index(page, ">order:99999<"); busiest < 0 || oldest < busiest {
		t.Error("the busiest lock and the oldest are not first")
	}
	if page := get(d.serveList, "/?q=WEB+order:54321&sort=age"); strings.Count(page, `href="lock?`) != 1 {
		t.Errorf("the filter gives:\n%.2000s", page)
	}
	metrics := get(d.serveMetrics, "/metrics")
	for _, line := range []string{
		`redlatch_locks{kind="mutex"} 100000`, `redlatch_lock_waiters{name="order:7"} 30`, `redlatch_lock_age_seconds{name="order:99999"}`,
		`redlatch_omitted_locks{metric="redlatch_lock_age_seconds"} 99980`, `redlatch_omitted_locks{metric="redlatch_lock_waiters"} 99980`,
	} {
		if !strings.Contains(metrics, "\n"+line) || strings.Count(metrics, "\n") > 100 {
			t.Fatalf("%s is missing, or there is too much:\n%.5000s", line, metrics)
		}
	}
}

func TestOnlyWorkThatShouldEndHasAnAgeToAlertOn(t *testing.T) {
	kept, leader := heldBy("kept", "a", time.Hour), heldBy("leader", "a", time.Hour)
	kept.Holders[0].State, leader.Holders[0].Owner = redlatch.StateKept, "0b5e1c3a-7f52-4c1e-9d0a-3f6b8e2a4c71:1:1@a|17|value"
	metrics := get(showing(kept, leader, heldBy("brief", "a", 0, "b"), heldBy("stuck", "a", time.Hour)).serveMetrics, "/metrics")
	if strings.Count(metrics, "{name=") != 1 || !strings.Contains(metrics, `{name="stuck"} 3600`) {
		t.Error(metrics)
	}
}

func TestAFirstScanThatIsSlowIsNotReportedAsFailed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := showing()
		d.scans.read = func() (*scan, error) {
			<-t.Context().Done()
			return nil, t.Context().Err()
		}
		if metrics := get(d.serveMetrics, "/metrics"); strings.Contains(metrics, "\nredlatch_up") {
			t.Error(metrics)
		}
	})
}

func TestTheListSaysWhatItDoesNotKnow(t *testing.T) {
	long, foreign := heldBy("long", "a", 0, "b"), heldBy("foreign", "a", 0, "b", "c")
	long.Truncated, foreign.Holders[0].PID = true, 0
	foreign.Waiting = newLock(foreign.Status, false).Waiting
	d := showing(long, foreign)
	d.scans.get(t.Context(), time.Minute).value.graceErr = errors.New("a shard is down")
	page := get(d.serveList, "/")
	for _, phrase := range []string{">2 or more<", "<b>3 or more</b> waiting", "too long to be read whole: 1", "whether a server is in a grace period: <bdi>a shard is down"} {
		if !strings.Contains(page, phrase) {
			t.Errorf("%s is missing from:\n%s", phrase, page)
		}
	}
}

func TestALocksPageSaysWhatItLeavesOut(t *testing.T) {
	l := heldBy("crowd", "a", time.Minute, "b")
	l.Waiters = 300
	for i := range holdersInPage + 6 {
		l.Holders = append(l.Holders, holder("crowd", fmt.Sprint("web-", i), time.Minute))
	}
	all := []*lock{l}
	for i := range waitsInLink + 3 {
		all = append(all, heldBy(fmt.Sprint("other:", i), "c", 0, "a"))
	}
	interventions := slices.Repeat([]redlatch.Record{{Type: redlatch.RecordBreak, Time: time.Now()}}, recordsOfAKind+9)
	d := showing(all...)
	d.details = newSharedByName(time.Hour, func(string) (detail, error) { return detail{lock: l, history: newHistory(interventions)}, nil })
	page := get(d.serveLock, "/lock?name=crowd")
	for _, phrase := range []string{">and 7 more<", ">and 299 more<", ">and 3 more<", ">and 15 more holders<", "not drawn: 7", "9 earlier breaks"} {
		if !strings.Contains(page, phrase) {
			t.Errorf("%s is missing", phrase)
		}
	}

	d.scans = newShared(time.Hour, func() (*scan, error) { return nil, errors.New("NOPERM scan") })
	if page := get(d.serveLock, "/lock?name=crowd"); !strings.Contains(page, "other locks cannot be read: <bdi>NOPERM scan") || strings.Contains(page, "not seen in") {
		t.Errorf("without a scan the page is:\n%.3000s", page)
	}
}

func TestTimelinePutsEachHoldInItsHoldersLane(t *testing.T) {
	now := time.Now()
	one, two := redlatch.Holder{Owner: "one"}, redlatch.Holder{Owner: "two", Since: now.Add(-25 * time.Second)}
	records := []redlatch.Record{{Type: redlatch.RecordBreak, Holder: one, Time: now.Add(-50 * time.Second), Held: 50 * time.Second}}
	got := newTimeline(newHistory(records), []redlatch.Holder{two}, now)
	broken, held := got.Lanes[0].Bars[0], got.Lanes[1].Bars[0]
	if broken.At != 0 || broken.Width != 50 || got.Lanes[0].Marks[0].At != 50 || held.At != 75 || held.Width != 25 {
		t.Errorf("%+v and %+v", got.Lanes[0], got.Lanes[1])
	}
}

func TestTimelineBeginsAfterTheRecordsThatAreLeftOut(t *testing.T) {
	now := time.Now()
	records := []redlatch.Record{{Type: redlatch.RecordRevoke, Time: now.Add(-time.Hour)}}
	for ago := recordsOfAKind + 5; ago > 0; ago-- {
		records = append(records, redlatch.Record{Type: redlatch.RecordRelease, Time: now.Add(-time.Duration(ago) * time.Second), Held: time.Second})
	}
	if got := newTimeline(newHistory(records), nil, now); now.Sub(got.From) != (recordsOfAKind+1)*time.Second || len(got.Lanes[0].Marks) > 0 {
		t.Errorf("it begins %v ago, and has %d marks", now.Sub(got.From), len(got.Lanes[0].Marks))
	}
}
