//go:build unix && tools

package cli_test

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/testbed"
)

// These tests are about what the page says, and where it is served.

// holdAsAnotherLibrary takes the locks whose names are a stem and each number of a range.
const holdAsAnotherLibrary = `for i = ARGV[2], ARGV[3] do
	redis.call('hset', ARGV[1] .. i, '0b5e1c3a-7f52-4c1e-9d0a-3f6b8e2a4c71:' .. i, 1)
	redis.call('expire', ARGV[1] .. i, 3600)
end return 1`

func servesThousandsOfLocks(t *testing.T, p *tab) {
	u, server, _ := onRedis(t)
	must(t, server.Admin().Eval(t.Context(), holdAsAnotherLibrary, nil, "order:", 1, 5000).Err())
	_, url := u.serve()
	p.open(url)
	p.until(`text.includes("5000 held") && text.includes("the first 200 of 5000") && $$("*").length < 5000`)
	p.has(`text.includes("waiters not known") && text.includes("5000 of unknown state")`)
	p.filter("order:4321", "order:4321")
}

func showsNamesAsTheyAreAndFindsThem(t *testing.T, p *tab) {
	u, server, locks := onRedis(t)
	const coder = "👩\u200d💻"
	for _, name := range []string{`say "hi"`, `C:\jobs`, coder, "payroll", "pay\u200droll", "pay\u202ellor", "order:1", "order:eu/2", "reorder:3"} {
		take(t, locks.Mutex(name))
	}
	take(t, asProcess(t, server.Client(), "web", 98432121).Mutex("by pid"))
	queueFor(t, locks.Mutex("order:1"), redlatch.Label("refund"))
	p.open(u.servePage())
	p.until(`/10 held\s+1 waiting/.test(text)`)
	for _, name := range []string{`say "hi"`, `C:\jobs`, coder} {
		p.filter(name, name)
	}
	p.filter("98432121", "by pid")
	p.filter("refund", "order:1")
	p.filter("order:*", "order:1", "order:eu/2")

	// The joiner takes up room, and the override is named and does nothing.
	p.filter("pay", "payU+202Ellor", "payroll", "pay\u200droll")
	p.has(`row("pay\u200droll").querySelector("a").offsetWidth > row("payroll").querySelector("a").offsetWidth + 20`)
	p.filter("payU+202Ellor", "payU+202Ellor")
	p.leave(func() { p.run(`$(".lock a").click()`) })
	p.until(`text.includes("running") && $("h1 .unseen") && !(document.title + document.body.textContent).includes("\u202e")`)
}

func keepsInterventionsAndNamesEachCut(t *testing.T, p *tab) {
	u, server, locks := onRedis(t)
	rdb := server.Client()
	revoked := take(t, locks.Mutex("job"))
	_, err := locks.Revoke(t.Context(), "job", "the incident")
	must(t, err)
	must(t, revoked.Unlock())
	for pid := range 52 {
		cron := asProcess(t, rdb, "cron", pid+1, redlatch.WithHistory())
		must(t, take(t, cron.Mutex("job")).Unlock())
		testbed.Eventually(t, patience, "the hold's records", func() bool {
			records, _ := locks.History(t.Context(), "job") // It is asked again.
			return len(records) == 1+2*(pid+1)
		})
		must(t, cron.Close())
	}
	for pid := range 6 {
		take(t, asProcess(t, rdb, "reader", pid+1).RWMutex("doc").Reader())
	}
	url := u.servePage()
	p.open(url + "lock?name=job")
	p.until(`text.includes("Left out: 4 earlier records of holds")`)
	p.has(`$("#history").innerText.includes("the incident")`)
	// Each of the 50 holds that are shown has a bar, though only 12 processes have a lane.
	p.has(`$$("#timeline rect.release").length == 50 && /and 38 more/.test($("#timeline").innerText)`)

	p.open(url)
	p.until(`row("doc").querySelectorAll(".holder").length == 4 && row("doc").innerText.includes("and 2 more")`)
	p.open(url + "lock?name=doc")
	p.until(`$$("#holders .holder").length == 6 && $$("#waits li").length == 6`)
}

func showsAnOutcomeUntilItIsForgotten(t *testing.T, p *tab) {
	u, _, locks := onRedis(t)
	keepFailure(t, locks, markup, markup, markup)
	p.open(u.servePage())
	p.filter(markup)
	p.until(`$("#open a").innerText == ` + literal(markup))
	p.leave(func() { p.run(`$("#open a").click()`) })
	p.until(`/failed on .* as <img src=x.* ago\)\. That counts until .*\(in (1h|59m)/.test($("#once").innerText)`)
	p.has(`$("#once .failure").innerText == ` + literal(markup) + ` && $("#once code").innerText.startsWith("redlatch forget --redis URL '<img")`)

	u.run(0, "forget", "--reason", "the bank is back", markup)
	p.until(`!$("#once") && /forget.*the bank is back/.test($("#history").innerText)`)
	p.has(`$("#timeline line.forget") && !$("#timeline rect") && $("#history .by").innerText.includes(" on ")`)

	u.run(0, "run", "--once-per", "520w", "--label", "second try", markup, "--", "true")
	p.until(`/succeeded on .* as second try/.test($("#once").innerText) && !$("#once .failure")`)
	p.has(`!window.ran && !$("img")`)
}

func knowsNoWaitersOnAQuorum(t *testing.T, p *tab) {
	_, urls := startQuorum(t)
	u := newUser(t, urls...)
	u.hold("job")
	for range 2 {
		u.start("run", "--verbose", "job", "--", "true").stderr.await("waiting for")
	}
	url := u.servePage()
	p.open(url)
	p.until(`text.includes("1 held") && $(".waiters").innerText == "not known"`)
	const unknown = `text.includes("waiters not known") && text.includes("A quorum keeps no queues") && !/0 waiting|not seen in/.test(text)`
	p.has(unknown)
	p.open(url + "lock?name=job")
	p.until(`text.includes("running")`)
	p.has(unknown)
	if metrics := awaitPage(t, url+"metrics", http.StatusOK, "redlatch_up 1"); strings.Contains(metrics, "redlatch_waiters") {
		t.Error(metrics)
	}
}

func namesItsPatternAndPrefix(t *testing.T, p *tab) {
	u, _, locks := onRedis(t)
	take(t, locks.Mutex("app:job"))
	url := u.servePage("--prefix", "app:", "zzz:*")
	p.open(url)
	p.until(`text.includes("No locks are held that match zzz:*, under the prefix app:.")`)
	p.open(url + "lock?name=job")
	p.until(`/prefix app:.*only zzz:\*/.test($("header").innerText) && text.includes("locks that do not match zzz:* are not followed")`)
	awaitPage(t, url+"metrics", http.StatusOK, `redlatch_scope_info{prefix="app:",pattern="zzz:*"} 1`)
}

func givesTheRealCause(t *testing.T, p *tab) {
	u, server, locks := onRedis(t)
	take(t, locks.Mutex("job"))
	forward := proxyTo(t, u.servePage())
	var trouble atomic.Pointer[http.HandlerFunc]
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if answer := trouble.Load(); answer != nil {
			(*answer)(w, r)
		} else {
			forward.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(proxy.Close)
	p.open(proxy.URL + "/lock?name=job")
	p.until(`text.includes("running")`)

	for cause, answer := range map[string]http.HandlerFunc{
		"HTTP status 502": func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "<main>no</main>", http.StatusBadGateway) },
		"to log in":       func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/login", http.StatusFound) },
	} {
		trouble.Store(&answer)
		p.until(`text.includes(` + literal(cause) + `) && text.includes("out of date") && !text.includes("does not answer")`)
	}
	trouble.Store(nil)

	must(t, server.Admin().Eval(t.Context(), `redis.call('del', 'job') return redis.call('rpush', 'job', 'x')`, nil).Err())
	p.until(`text.includes("This is not a lock") && text.includes("the key") && !/does not answer|out of date|cannot be read|running/.test(text)`)
	must(t, server.Admin().Del(t.Context(), "job").Err())
	p.until(`text.includes("not locked") && !text.includes("not a lock")`)
}

func worksOverTLSBehindAProxy(t *testing.T, p *tab) {
	server := testbed.StartTLS(t, "--tls-auth-clients", "yes")
	u := newUser(t, "rediss://"+server.Addr).with("REDLATCH_TLS_CA="+server.CAFile, "REDLATCH_TLS_CERT="+server.CertFile, "REDLATCH_TLS_KEY="+server.KeyFile)
	locks := asProcess(t, server.Client(), "web", 1)
	forward := proxyTo(t, u.servePage())
	// This takes the prefix off and puts a slash in its place, so that serve is asked for "/" or for "//".
	proxy := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		rest, found := strings.CutPrefix(r.URL.Path, "/ops/locks")
		if !found {
			http.NotFound(w, r)
			return
		}
		r.URL.Path = "/" + rest
		forward.ServeHTTP(w, r)
	}))
	proxy.EnableHTTP2, proxy.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	proxy.StartTLS()
	t.Cleanup(proxy.Close)
	p.call("Security.setIgnoreCertificateErrors", fields{"ignore": true}) // No authority has signed the proxy's.

	for i, address := range []string{"/ops/locks/", "/ops/locks"} {
		p.open(proxy.URL + address + "?sort=age")
		p.until(`location.pathname == "/ops/locks/" && $("select").value == "age" && getComputedStyle($("header")).display == "flex"`)
		name := fmt.Sprint("a/../b?", i)
		hold := take(t, locks.Mutex(name))
		p.until(`row(` + literal(name) + `)`)
		p.leave(func() { p.run(`row(` + literal(name) + `).querySelector("a").click()`) })
		p.until(`location.pathname == "/ops/locks/lock" && text.includes("web (pid 1)")`)
		must(t, hold.Unlock())
		p.until(`text.includes("not locked")`)
		p.has(`$$("header a").map(a => a.pathname) == "/ops/locks/,/ops/locks/metrics"`)
	}
}

func proxyTo(t *testing.T, address string) http.Handler {
	target, err := url.Parse(address)
	must(t, err)
	return &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host, r.Out.Host = target.Scheme, target.Host, target.Host
		},
		// A window that is closed leaves a request unfinished, which is not worth a line in the log.
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	}
}
