//go:build unix && tools

package cli_test

import (
	"net/http"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/redlatch/redlatch"
)

// These tests need Chromium and promtool on PATH.

const markup = `<img src=x onerror="window.ran=1">&amp;'"</script>`

func TestToolsPageIsLiveAndKeepsTextAsText(t *testing.T) {
	t.Parallel()
	u, server, locks := onRedis(t)
	p, url := u.serve("--interval", "0.2")
	b := openBrowser(t)
	b.open(url)
	b.until(`text.includes("No locks are held") && (window.neverReloaded = true)`)

	u.hold("--history", "--label", markup, markup)
	u.hold("quiet")
	u.start("run", "--label", "next in line", markup, "--", "true")
	b.until(`window.neverReloaded && /2 held\s+1 waiting/.test(text) && document.querySelector("td a").innerText.includes("<img src=x")`)

	b.call("Input.insertText", fields{"text": "onerror"})
	b.until(`document.querySelectorAll("td a").length == 1 && location.search.includes("onerror") && document.activeElement.value == "onerror"`)
	b.until(`!window.ran && !document.querySelector("img") && (document.querySelector("td a").click(), true)`)
	b.until(`document.querySelector("#queue").innerText.includes("next in line") && document.querySelector("#waits").innerText.includes("<img src=x")`)
	b.until(`document.querySelector("#timeline rect.held").getBoundingClientRect().width > 0`)

	_, err := locks.Revoke(t.Context(), markup, markup)
	must(t, err)
	b.until(`/release[^]*revoke.*<img src=x[^]*grant/.test(document.querySelector("#history").innerText) && document.querySelector("#timeline line.revoke")`)
	b.until(`!window.ran && !document.querySelector("img")`)

	b.open(url)
	b.until(`text.includes("quiet")`)
	server.Kill()
	b.until(`text.includes("Redis cannot be read") && text.includes("quiet") && !text.includes("No locks")`)
	server.Restart()
	b.until(`text.includes("Grace period") && /1 held[^]*quiet/.test(text) && !text.includes("cannot be read") && !text.includes("does not answer")`)
	p.signal(syscall.SIGTERM)
	b.until(`text.includes("redlatch serve does not answer")`)

	for _, requested := range b.requested {
		if !strings.HasPrefix(requested, url) && !strings.HasPrefix(requested, "data:") {
			t.Errorf("the page has fetched %s", requested)
		}
	}
	if len(b.requested) == 0 || len(b.complaints) > 0 {
		t.Errorf("%d requests, and these errors: %q", len(b.requested), b.complaints)
	}
}

func TestToolsPageServesAHundredThousandLocks(t *testing.T) {
	t.Parallel()
	u, server, _ := onRedis(t)
	const fill = `for i = ARGV[1], ARGV[1] + 9999 do
		redis.call('hset', 'order:' .. i, '0b5e1c3a-7f52-4c1e-9d0a-3f6b8e2a4c71:' .. i, 1)
		redis.call('expire', 'order:' .. i, 3600)
	end return 1`
	for i := range 10 {
		must(t, server.Admin().Eval(t.Context(), fill, nil, i*10_000).Err())
	}
	_, url := u.serve()
	b := openBrowser(t)
	b.open(url)
	b.until(`text.includes("100000 held") && document.querySelectorAll("*").length < 5000`)
	b.call("Input.insertText", fields{"text": "order:76543"})
	b.until(`document.querySelectorAll("td a").length == 1`)
}

func TestToolsPrometheusTakesTheMetricsAndTheRules(t *testing.T) {
	t.Parallel()
	u, _, locks := onRedis(t)
	for i, name := range []string{markup, "a\\\n\xff", "a\\\n\xfe"} {
		lock := locks.Mutex(name)
		_, err := lock.Lock(t.Context())
		must(t, err)
		go lock.Lock(t.Context(), redlatch.Label(strconv.Itoa(i))) //nolint:errcheck // It only waits.
	}
	_, url := u.serve("--interval", "0.1")
	awaitPage(t, url+"metrics", http.StatusOK, `xff`)
	check := exec.Command("promtool", "check", "metrics")
	check.Stdin = strings.NewReader(awaitPage(t, url+"metrics", http.StatusOK, `xfe`))
	for _, cmd := range []*exec.Cmd{check, exec.Command("promtool", "test", "rules", "testdata/alerts_test.yml")} {
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%v: %v\n%s", cmd, err, out)
		}
	}
}
