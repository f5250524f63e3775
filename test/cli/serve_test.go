//go:build unix

package cli_test

import (
	"io"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/redlatch/redlatch/internal/testbed"
)

// serve returns the page's URL.
func (u *user) serve(args ...string) (*process, string) {
	p := u.start(append([]string{"serve", "--listen", "127.0.0.1:0"}, args...)...)
	return p, strings.TrimSpace(p.stdout.await(`^http://127\.0\.0\.1:\d+/\n`))
}

func fetch(t *testing.T, method, url, host string) (status int, body string) {
	request, err := http.NewRequestWithContext(t.Context(), method, url, nil)
	must(t, err)
	request.Host = host
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(t, err)
	return response.StatusCode, string(text)
}

func awaitPage(t *testing.T, url string, wantStatus int, phrase string) (body string) {
	t.Helper()
	testbed.Eventually(t, patience, phrase+" at "+url, func() bool {
		var status int
		status, body = fetch(t, http.MethodGet, url, "")
		return status == wantStatus && strings.Contains(body, phrase)
	})
	return body
}

func TestAnyNumberOfViewersCostOneScan(t *testing.T) {
	t.Parallel()
	u, server, _ := onRedis(t)
	u.hold("job")
	proxy := server.Proxy()
	p, url := u.serve("--redis", proxy.URL(), "--interval", "1h")
	var viewers sync.WaitGroup
	for range 10 {
		viewers.Go(func() { awaitPage(t, url, http.StatusOK, ">job<") })
		viewers.Go(func() { awaitPage(t, url+"lock?name=job", http.StatusOK, "running") })
		viewers.Go(func() { awaitPage(t, url+"metrics", http.StatusOK, `redlatch_locks{kind="mutex"} 1`) })
	}
	viewers.Wait()
	if scans, recalls := proxy.Count(testbed.Command("scan")), proxy.Count(testbed.HasArg("recall")); scans != 1 || recalls > 4 {
		t.Errorf("%d scans, and %d reads of the history", scans, recalls)
	}
	p.signal(syscall.SIGTERM)
	p.exits(0)
}

func TestServeShowsAnOutageAsOne(t *testing.T) {
	t.Parallel()
	u, server, _ := onRedis(t)
	server.Kill()
	_, url := u.serve("--interval", "0.1")
	for _, path := range []string{"", "lock?name=job"} {
		if page := awaitPage(t, url+path, http.StatusServiceUnavailable, "Redis cannot be read"); strings.Contains(page, "No locks") || strings.Contains(page, "not locked") {
			t.Error(page)
		}
	}
	if metrics := awaitPage(t, url+"metrics", http.StatusOK, "redlatch_up 0"); strings.Contains(metrics, "redlatch_locks") {
		t.Error(metrics)
	}
	server.Restart()
	awaitPage(t, url, http.StatusOK, "No locks are held")
	awaitPage(t, url+"metrics", http.StatusOK, "redlatch_up 1")
}

func TestServeFindsADeadlockBetweenSiblingsOfOneRun(t *testing.T) {
	t.Parallel()
	u, _, _ := onRedis(t)
	// The first sibling has the turn on "job", which the second waits for.
	u.start("run", "job", "-c", `
		sibling() { redlatch run $1 -c "touch $1; until [ -e $2 ]; do sleep 0.05; done; redlatch run $2 -- true"; }
		sibling job other & sibling other job; wait`)
	_, url := u.serve("--interval", "0.1")
	awaitPage(t, url+"lock?name=other", http.StatusOK, "<strong>deadlock:")
	if page := awaitPage(t, url+"lock?name=job", http.StatusOK, "job:nested:"); strings.Contains(page, "<strong>deadlock:") {
		t.Error("the outer lock, which nobody waits for, is taken for a part of the cycle")
	}
}

func TestServeOnlyShowsAndOnlyToThisHost(t *testing.T) {
	t.Parallel()
	u := onEmbedded(t)
	u.run(0, "serve", "--help").stdout.has(`default "127\.0\.0\.1:`)
	u.run(64, "serve", "--listen", "9479").stderr.has("HOST:PORT")
	_, url := u.serve()
	awaitPage(t, url+"lock?name=", http.StatusNotFound, "a name must have")
	if status, _ := fetch(t, http.MethodPost, url, ""); status != http.StatusMethodNotAllowed {
		t.Errorf("a POST gets %d", status)
	}
	if status, _ := fetch(t, http.MethodGet, url, "rebound.example"); status != http.StatusForbidden {
		t.Errorf("another site's name gets %d", status)
	}
}

func TestServeHasSampleTrafficWithoutRedis(t *testing.T) {
	t.Parallel()
	p, url := newUser(t, "redis://127.0.0.1:1").serve("--demo", "--interval", "0.1")
	awaitPage(t, url, http.StatusOK, ">encoders<")
	awaitPage(t, url+"lock?name=import", http.StatusOK, "its process waits for")
	awaitPage(t, url+"lock?name=ledger", http.StatusOK, "<strong>deadlock:")
	p.signal(syscall.SIGINT)
	p.exits(0)
}
