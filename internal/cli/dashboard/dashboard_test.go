package dashboard

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
)

func heldBy(name, host string, age time.Duration, waitingHosts ...string) redlatch.Status {
	since := time.Now().Add(-age)
	s := redlatch.Status{Name: name, Locked: true, Kind: redlatch.KindMutex, Waiters: len(waitingHosts)}
	s.Holders = []redlatch.Holder{{Host: host, PID: 1, Since: since, State: redlatch.StateRunning}}
	for _, host := range waitingHosts {
		s.Queue = append(s.Queue, redlatch.Waiter{Host: host, PID: 1, Since: since})
	}
	return s
}

func showing(all ...redlatch.Status) *dashboard {
	s := newScan(all)
	return &dashboard{scans: newShared(time.Hour, func() (*scan, error) { return s, nil })}
}

func get(handler http.HandlerFunc, target string) string {
	response := httptest.NewRecorder()
	handler(response, httptest.NewRequest(http.MethodGet, target, nil))
	return response.Body.String()
}

func TestAHundredThousandLocksMakeAShortPageAndFewSeries(t *testing.T) {
	all := make([]redlatch.Status, 100_000)
	for i := range all {
		all[i] = heldBy(fmt.Sprint("order:", i), "web", time.Duration(i)*time.Minute, "other")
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
	for _, line := range []string{`redlatch_locks{kind="mutex"} 100000`, `redlatch_lock_waiters{name="order:7"} 30`, `redlatch_lock_age_seconds{name="order:99999"}`} {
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

func TestWaitsAreFollowedFromProcessToProcessUntilTheyCloseACircle(t *testing.T) {
	s := newScan([]redlatch.Status{heldBy("a", "one", 0, "three", "one"), heldBy("b", "two", 0, "one"), heldBy("c", "three", 0, "two")})
	path, w := "", s.waitsFrom(s.byContention[0])
	for ; !w.Again; w = w.Holders[0].Awaits[0] {
		path += w.Name
	}
	if path += w.Name; path != "abca" {
		t.Errorf("the waits go through %s", path)
	}
}

func TestTimelinePutsEachHoldInItsHoldersLane(t *testing.T) {
	now := time.Now()
	one, two := redlatch.Holder{Owner: "one"}, redlatch.Holder{Owner: "two", Since: now.Add(-25 * time.Second)}
	got := newTimeline([]redlatch.Record{{Type: redlatch.RecordBreak, Holder: one, Time: now.Add(-50 * time.Second), Held: 50 * time.Second}}, []redlatch.Holder{two}, now)
	broken, held := got.Lanes[0].Bars[0], got.Lanes[1].Bars[0]
	if broken.At != 0 || broken.Width != 50 || got.Lanes[0].Marks[0].At != 50 || held.At != 75 || held.Width != 25 {
		t.Errorf("%+v and %+v", got.Lanes[0], got.Lanes[1])
	}
}
