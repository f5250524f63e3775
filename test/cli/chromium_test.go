//go:build unix && tools

package cli_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

type fields = map[string]any

// A browser is Chromium, driven by the DevTools protocol over a pair of pipes.
type browser struct {
	writing sync.Mutex
	out     *os.File
	lastID  atomic.Int64
	// calls has a channel for each call under way, by its id, and tabs has each *tab by its session.
	calls, tabs sync.Map
}

// A message is a reply or an event.
type message struct {
	ID                int64
	SessionID, Method string
	Params            struct{ Request struct{ URL string } }
	Result, Error     fields
}

func openBrowser(t *testing.T) *browser {
	theirIn, out, err := os.Pipe()
	must(t, err)
	in, theirOut, err := os.Pipe()
	must(t, err)
	profile, err := os.MkdirTemp("", "chromium")
	must(t, err)
	cmd := exec.Command("chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--disable-smooth-scrolling", "--remote-debugging-pipe", "--user-data-dir="+profile)
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--no-sandbox") // It does not start as root otherwise.
	}
	cmd.ExtraFiles, cmd.SysProcAttr = []*os.File{theirIn, theirOut}, &syscall.SysProcAttr{Setpgid: true}
	must(t, cmd.Start())
	theirIn.Close()
	theirOut.Close()
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_ = cmd.Wait() // It has been killed.
		_ = os.RemoveAll(profile)
		in.Close()
		out.Close()
	})
	b := &browser{out: out}
	go b.listen(bufio.NewReader(in))
	return b
}

func (b *browser) listen(in *bufio.Reader) {
	for {
		text, err := in.ReadBytes(0)
		if err != nil {
			return // Any call under way times out.
		}
		var m message
		_ = json.Unmarshal(text[:len(text)-1], &m) // Other events have parameters of other forms.
		reply, awaited := b.calls.LoadAndDelete(m.ID)
		if awaited {
			reply.(chan message) <- m
		} else if p, found := b.tabs.Load(m.SessionID); found {
			p.(*tab).note(m, string(text))
		}
	}
}

// A tab is one test's window.
type tab struct {
	*browser
	t       *testing.T
	session string

	mu sync.Mutex
	// requested has each URL that the tab has asked for, and complaints its scripts' errors.
	requested, complaints []string
}

func (b *browser) newTab(t *testing.T) *tab {
	root := &tab{browser: b, t: t}
	target := root.call("Target.createTarget", fields{"url": "about:blank", "newWindow": true})["targetId"]
	p := &tab{browser: b, t: t, session: root.call("Target.attachToTarget", fields{"targetId": target, "flatten": true})["sessionId"].(string)}
	b.tabs.Store(p.session, p)
	t.Cleanup(func() {
		root.call("Target.closeTarget", fields{"targetId": target})
		p.mu.Lock()
		defer p.mu.Unlock()
		if len(p.complaints) > 0 {
			t.Errorf("the page's scripts have failed: %q", p.complaints)
		}
	})
	p.call("Runtime.enable", fields{})
	// Each window is to behave as the one in front.
	p.call("Emulation.setFocusEmulationEnabled", fields{"enabled": true})
	p.resize(1100, 600)
	return p
}

func (p *tab) note(event message, text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch event.Method {
	case "Network.requestWillBeSent":
		p.requested = append(p.requested, event.Params.Request.URL)
	case "Runtime.exceptionThrown":
		p.complaints = append(p.complaints, text)
	}
}

func (p *tab) try(method string, params fields) message {
	p.t.Helper()
	id, reply := p.lastID.Add(1), make(chan message, 1)
	request := fields{"id": id, "method": method, "params": params}
	if p.session != "" {
		request["sessionId"] = p.session
	}
	text, err := json.Marshal(request)
	must(p.t, err)
	p.calls.Store(id, reply)
	p.writing.Lock()
	_, err = p.out.Write(append(text, 0))
	p.writing.Unlock()
	must(p.t, err)
	select {
	case m := <-reply:
		return m
	case <-time.After(patience):
		p.t.Fatalf("Chromium has not answered %s", text)
		return message{}
	}
}

func (p *tab) call(method string, params fields) fields {
	p.t.Helper()
	m := p.try(method, params)
	if m.Error != nil {
		p.t.Fatalf("%s: %v", method, m.Error)
	}
	return m.Result
}

func (p *tab) open(url string) {
	p.t.Helper()
	p.leave(func() { p.call("Page.navigate", fields{"url": url}) })
}

// leave returns once the page that an action leads to has been loaded or brought back.
func (p *tab) leave(action func()) {
	p.t.Helper()
	p.run(`window.leaving = true, addEventListener("pagehide", () => window.leaving = false)`)
	action()
	p.until(`!window.leaving && document.readyState == "complete"`)
}

func (p *tab) resize(width, height int) {
	p.call("Emulation.setDeviceMetricsOverride", fields{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false})
}

// eval returns the value of a JavaScript expression, or why there is none. In the expression, text is what
// the viewer can see, $ and $$ find elements, texts gives what those say, and row finds a lock in the list.
func (p *tab) eval(expression string) (any, error) {
	p.t.Helper()
	m := p.try("Runtime.evaluate", fields{"returnByValue": true, "expression": `{
		const text = document.body?.innerText, $ = s => document.querySelector(s), $$ = s => [...document.querySelectorAll(s)];
		const texts = s => $$(s).map(e => e.innerText), row = name => $$("#locks tbody").find(e => e.querySelector("a").textContent == name);
		(` + expression + `) }`})
	result, _ := m.Result["result"].(fields)
	if m.Error != nil || m.Result["exceptionDetails"] != nil {
		return nil, fmt.Errorf("%v %v", m.Error, result["description"])
	}
	return result["value"], nil
}

func (p *tab) run(expression string) {
	p.t.Helper()
	_, err := p.eval(expression + ", null")
	must(p.t, err)
}

// until waits for an expression to be true. A page that is still loading may make it throw meanwhile.
func (p *tab) until(expression string) {
	p.t.Helper()
	p.within(patience, expression)
}

// has requires an expression to be true now.
func (p *tab) has(expression string) {
	p.t.Helper()
	p.within(0, expression)
}

func (p *tab) within(limit time.Duration, expression string) {
	p.t.Helper()
	const poll = 40 * time.Millisecond
	for giveUp := time.Now().Add(limit); ; time.Sleep(poll) {
		value, err := p.eval("Boolean((" + expression + "))")
		if value == true {
			return
		}
		if time.Now().After(giveUp) {
			shown, _ := p.eval(`[location.href, "scrolled by", scrollY, "focus on", document.activeElement.cloneNode().outerHTML, text].join(" ")`)
			p.t.Fatalf("not true: %s\nerror: %v\nthe page: %.3000s", expression, err, shown)
		}
	}
}

// mouse presses or releases the button at a point that an expression gives as [x, y].
func (p *tab) mouse(event, point string) {
	p.t.Helper()
	value, err := p.eval(point)
	must(p.t, err)
	xy := value.([]any)
	p.call("Input.dispatchMouseEvent", fields{"type": event, "x": xy[0], "y": xy[1], "button": "left", "clickCount": 1})
}

func (p *tab) pressTab() {
	for _, event := range []string{"keyDown", "keyUp"} {
		p.call("Input.dispatchKeyEvent", fields{"type": event, "key": "Tab", "windowsVirtualKeyCode": 9})
	}
}

// filter types words over what the filter has, and waits until the list has just these locks.
func (p *tab) filter(words string, names ...string) {
	p.t.Helper()
	p.run(`$("input").focus(), $("input").select()`)
	p.call("Input.insertText", fields{"text": words})
	p.until(`$$(".lock a").map(e => e.textContent).sort().join("\n") == ` + literal(strings.Join(names, "\n")))
}

// literal gives text as a JavaScript string.
func literal(text string) string {
	encoded, _ := json.Marshal(text) // A string always encodes.
	return string(encoded)
}
