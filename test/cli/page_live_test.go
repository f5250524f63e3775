//go:build unix && tools

package cli_test

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/redlatch/redlatch"
)

// These tests are about what the viewer keeps while the page changes.

func isLiveAndKeepsTextAsText(t *testing.T, p *tab) {
	u, server, locks := onRedis(t)
	serving, url := u.serve("--interval", "0.1")
	p.call("Network.enable", fields{})
	p.open(url)
	p.until(`text.includes("No locks are held") && (window.neverReloaded = true)`)

	u.hold("--history", "--label", markup, markup)
	u.hold("quiet")
	u.start("run", "--label", "next in line", markup, "--", "true")
	p.until(`window.neverReloaded && /2 held\s+1 waiting/.test(text) && $("td a").innerText == ` + literal(markup))

	p.filter("onerror", markup)
	p.has(`location.search.includes("onerror") && document.activeElement.value == "onerror" && !window.ran && !$("img")`)
	p.leave(func() { p.run(`$("td a").click()`) })
	p.until(`$("#queue").innerText.includes("next in line") && $("#waits").innerText.includes("<img src=x")`)
	p.until(`$("#timeline rect.held").getBoundingClientRect().width > 0`)

	_, err := locks.Revoke(t.Context(), markup, markup)
	must(t, err)
	p.until(`/release[^]*revoke.*<img src=x[^]*grant/.test($("#history").innerText) && $("#timeline line.revoke")`)
	p.has(`!window.ran && !$("img")`)

	p.open(url)
	p.until(`text.includes("quiet")`)
	server.Kill()
	p.until(`text.includes("Redis cannot be read") && text.includes("quiet") && !text.includes("No locks")`)
	server.Restart()
	p.until(`text.includes("Grace period") && /1 held[^]*quiet/.test(text) && !text.includes("cannot be read") && !text.includes("does not answer")`)
	serving.signal(syscall.SIGTERM)
	p.until(`text.includes("redlatch serve does not answer")`)

	p.mu.Lock()
	defer p.mu.Unlock()
	for _, requested := range p.requested {
		if !strings.HasPrefix(requested, url) && !strings.HasPrefix(requested, "data:") {
			t.Errorf("the page has fetched %s", requested)
		}
	}
	if len(p.requested) == 0 {
		t.Error("no request was seen")
	}
}

func keepsTheSelection(t *testing.T, p *tab) {
	u, _, locks := onRedis(t)
	take(t, locks.Mutex("first"))
	hold := take(t, locks.Mutex("second"))
	url := u.servePage()
	p.open(url)
	p.until(`row("second")`)
	p.run(`getSelection().selectAllChildren(row("second").querySelector("bdi"))`)
	const kept = ` && String(getSelection()) == "second"`

	_, err := locks.Revoke(t.Context(), "second", "enough")
	must(t, err)
	p.until(`row("second").innerText.includes("revoked")` + kept)

	// A waiter moves the row to the top.
	waiter := u.start("run", "second", "--", "true")
	p.until(`$("#locks tbody") == row("second")` + kept)

	// The row stays while it is selected, and says that it is no longer true.
	must(t, hold.Unlock())
	waiter.exits(0)
	p.until(`text.includes("1 held") && getComputedStyle(row("second").querySelector(".lock"), "::after").content.includes("out of date")` + kept)
	p.run(`getSelection().removeAllRanges()`)
	p.until(`row("first") && !row("second")`)

	p.open(url + "lock?name=first")
	p.until(`text.includes("running")`)
	p.run(`getSelection().selectAllChildren($("h1 bdi"))`)
	_, err = locks.Revoke(t.Context(), "first", "enough")
	must(t, err)
	p.until(`$("#holders").innerText.includes("revoked") && String(getSelection()) == "first"`)
}

func keepsThePlaceAndTheFocus(t *testing.T, p *tab) {
	u, server, locks := onRedis(t)
	// Another library's locks have no age, so they stay in order of name.
	hold := func(name string) {
		must(t, server.Admin().Eval(t.Context(), holdAsAnotherLibrary, nil, name, 0, 0).Err())
	}
	for i := range 60 {
		hold(fmt.Sprintf("job:%02d:", i))
	}
	url := u.servePage()
	p.open(url)
	p.until(`text.includes("60 held")`)
	p.run(`row("job:30:0").querySelector("a").focus(), row("job:30:0").scrollIntoView(), scrollBy(0, -100)`)
	focused := func(name string) string { return `document.activeElement.textContent == ` + literal(name) }
	const inPlace = `Math.abs(row("job:30:0").getBoundingClientRect().top - 100) < 3 && `

	for _, name := range []string{"a", "b", "c"} {
		hold(name)
	}
	p.until(`text.includes("63 held")`)
	p.has(inPlace + focused("job:30:0"))
	p.pressTab()
	p.has(focused("job:31:0"))

	p.leave(func() { p.call("Page.reload", fields{}) })
	p.until(inPlace + focused("job:31:0"))
	p.leave(func() { p.run(`document.activeElement.click()`) })
	p.has(`$("h1").innerText == "job:31:0"`)
	hold("d")
	awaitPage(t, url, http.StatusOK, ">d0<")
	p.leave(func() { p.run(`history.back()`) })
	p.until(`text.includes("64 held") && ` + inPlace + focused("job:31:0"))

	// The focus goes with a row that moves to the top, and the view does not.
	p.run(`window.before = row("job:35:0").getBoundingClientRect().top`)
	queueFor(t, locks.Mutex("job:31:0"))
	p.until(`$("#locks tbody") == row("job:31:0")`)
	p.has(`Math.abs(row("job:35:0").getBoundingClientRect().top - before) < 3 && ` + focused("job:31:0"))
}

func keepsAClick(t *testing.T, p *tab) {
	u, _, locks := onRedis(t)
	take(t, locks.Mutex("first"))
	take(t, locks.Mutex("second"))
	p.open(u.servePage())
	p.until(`row("second")`)
	// This counts the refreshes that have brought a waiter. The page has dealt with one before it starts the next.
	p.run(`window.moves = 0, window.fetch = (real => async (...args) => {
		const response = await real(...args);
		moves += (await response.clone().text()).includes("contended");
		return response;
	})(fetch)`)
	p.mouse("mousePressed", `window.point = (box => [box.x + 5, box.y + 5])(row("second").querySelector("a").getBoundingClientRect())`)
	queueFor(t, locks.Mutex("second"), redlatch.Label("moves it to the top"))
	p.until(`moves >= 2`)
	p.leave(func() { p.mouse("mouseReleased", `point`) })
	p.has(`$("h1").innerText == "second"`)
}

func canBeReadOnAPhone(t *testing.T, p *tab) {
	u, server, locks := onRedis(t)
	name, long := strings.Repeat("tenant/", 20), redlatch.Label(strings.Repeat("label", 40))
	web := asProcess(t, server.Client(), "checkout-7d9c5b6f4d-x2x9k.eu-west-1.compute.internal", 4121, redlatch.WithHistory())
	take(t, web.Semaphore(name, 1), long)
	queueFor(t, locks.Semaphore(name, 1), long)
	_, err := locks.Revoke(t.Context(), name, strings.Repeat("reason", 30))
	must(t, err)
	url := u.servePage()
	for page, cells := range map[string][]string{
		"":                  {".lock", ".holder", ".age", ".status", ".waiters"},
		"lock?name=" + name: {"h1", "#holders .holder", "#holders .age", "#holders .status", "#queue .waiter", "#waits li", "#timeline svg", "#history .reason"},
	} {
		p.open(url + page)
		p.until(`/1 waiting[^]*revoked/.test(text) && $(` + literal(cells[len(cells)-1]) + `)`)
		for _, width := range []int{390, 1000} {
			p.resize(width, 800)
			p.until(fmt.Sprint(`innerWidth == `, width))
			p.has(`$$("html, body *").every(e => !(e instanceof HTMLElement) || e.scrollWidth <= e.clientWidth + 1 || !e.clientWidth)`)
			for _, cell := range cells {
				p.has(`(box => box.width > 15 && box.left >= 0 && box.right <= innerWidth)($(` + literal(cell) + `).getBoundingClientRect())`)
			}
		}
		// With the table's headings gone, a number needs one of its own.
		p.resize(390, 800)
		p.until(`getComputedStyle($(".age"), "::before").content.includes("age")`)
	}
}
