//go:build unix && tools

package cli_test

import (
	"bufio"
	"encoding/json"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/redlatch/redlatch/internal/testbed"
)

// A browser is one tab of Chromium, driven by the DevTools protocol over a pair of pipes.
type browser struct {
	t       *testing.T
	out, in *os.File
	replies *bufio.Reader
	session string
	lastID  int
	// requested has each URL that the tab has asked for, and complaints its errors.
	requested, complaints []string
}

func openBrowser(t *testing.T) *browser {
	theirIn, out, err := os.Pipe()
	must(t, err)
	in, theirOut, err := os.Pipe()
	must(t, err)
	profile, err := os.MkdirTemp("", "chromium")
	must(t, err)
	cmd := exec.Command("chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--remote-debugging-pipe", "--user-data-dir="+profile)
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
	})

	b := &browser{t: t, out: out, in: in, replies: bufio.NewReader(in)}
	target := b.call("Target.createTarget", fields{"url": "about:blank"})["targetId"]
	b.session = b.call("Target.attachToTarget", fields{"targetId": target, "flatten": true})["sessionId"].(string)
	b.call("Network.enable", nil)
	b.call("Runtime.enable", nil)
	return b
}

type fields = map[string]any

func (b *browser) call(method string, params fields) fields {
	b.t.Helper()
	b.lastID++
	request := fields{"id": b.lastID, "method": method}
	if params != nil {
		request["params"] = params
	}
	if b.session != "" {
		request["sessionId"] = b.session
	}
	text, err := json.Marshal(request)
	must(b.t, err)
	_, err = b.out.Write(append(text, 0))
	must(b.t, err)
	must(b.t, b.in.SetReadDeadline(time.Now().Add(patience)))
	for {
		text, err := b.replies.ReadBytes(0)
		must(b.t, err)
		var message struct {
			ID     int
			Method string
			Params struct{ Request struct{ URL string } }
			Result fields
		}
		must(b.t, json.Unmarshal(text[:len(text)-1], &message))
		switch {
		case message.ID == b.lastID:
			return message.Result
		case message.Method == "Network.requestWillBeSent":
			b.requested = append(b.requested, message.Params.Request.URL)
		case message.Method == "Runtime.exceptionThrown":
			b.complaints = append(b.complaints, string(text))
		}
	}
}

func (b *browser) open(url string) { b.call("Page.navigate", fields{"url": url}) }

// until waits for a JavaScript expression to be true. In it, text is what the viewer can see.
func (b *browser) until(expression string) {
	b.t.Helper()
	testbed.Eventually(b.t, patience, expression, func() bool {
		code := "(text => { try { return Boolean(" + expression + ") } catch { return false } })(document.body?.innerText)"
		result, _ := b.call("Runtime.evaluate", fields{"expression": code})["result"].(fields)
		return result["value"] == true
	})
}
