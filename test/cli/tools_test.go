//go:build unix && tools

package cli_test

import (
	"net/http"
	"os/exec"
	"path"
	"reflect"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/seam"
)

// These tests need Chromium and promtool on PATH.

const markup = `<img src=x onerror="window.ran=1">&amp;'"</script>`

// TestToolsPage gives each of its tests a window of one browser, which is slow to start.
func TestToolsPage(t *testing.T) {
	t.Parallel()
	b := openBrowser(t)
	for _, test := range []func(*testing.T, *tab){
		servesThousandsOfLocks, findsDeadlocksOnACluster, isLiveAndKeepsTextAsText,
		findsADeadlockOfRunsAtAnyDepth, suspectsARingOfProcesses, keepsTheSelection, keepsThePlaceAndTheFocus, keepsAClick,
		canBeReadOnAPhone, showsNamesAsTheyAreAndFindsThem, keepsInterventionsAndNamesEachCut, knowsNoWaitersOnAQuorum,
		namesItsPatternAndPrefix, givesTheRealCause, worksOverTLSBehindAProxy, showsAnOutcomeUntilItIsForgotten,
	} {
		name := runtime.FuncForPC(reflect.ValueOf(test).Pointer()).Name()
		t.Run(strings.TrimPrefix(path.Ext(name), "."), func(t *testing.T) {
			t.Parallel()
			test(t, b.newTab(t))
		})
	}
}

// servePage returns the URL of a page that is refreshed as often as can be.
func (u *user) servePage(args ...string) string {
	_, url := u.serve(append([]string{"--interval", "0.1"}, args...)...)
	return url
}

// asProcess returns a client with the default options, which Redis takes for a process on that host.
func asProcess(t *testing.T, rdb redis.UniversalClient, host string, pid int, opts ...redlatch.ClientOption) *redlatch.Client {
	locks, err := redlatch.New(rdb, append(opts, seam.AsProcess(host, pid).(redlatch.ClientOption))...)
	must(t, err)
	t.Cleanup(func() { locks.Close() })
	return locks
}

func take(t *testing.T, lock redlatch.Locker, opts ...redlatch.Option) *redlatch.Hold {
	t.Helper()
	hold, err := lock.Lock(t.Context(), opts...)
	must(t, err)
	return hold
}

// queueFor waits for a lock in the background, until the test ends.
func queueFor(t *testing.T, lock redlatch.Locker, opts ...redlatch.Option) {
	go lock.Lock(t.Context(), opts...) //nolint:errcheck // It only waits.
}

func TestToolsPrometheusTakesTheMetricsAndTheRules(t *testing.T) {
	t.Parallel()
	u, _, locks := onRedis(t)
	for i, name := range []string{markup, "a\\\n\xff", "a\\\n\xfe"} {
		take(t, locks.Mutex(name))
		queueFor(t, locks.Mutex(name), redlatch.Label(strconv.Itoa(i)))
	}
	url := u.servePage()
	awaitPage(t, url+"metrics", http.StatusOK, `xff`)
	check := exec.Command("promtool", "check", "metrics")
	check.Stdin = strings.NewReader(awaitPage(t, url+"metrics", http.StatusOK, `xfe`))
	for _, cmd := range []*exec.Cmd{check, exec.Command("promtool", "test", "rules", "testdata/alerts_test.yml")} {
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%v: %v\n%s", cmd, err, out)
		}
	}
}
