package primary

import (
	"context"
	"io"
	"strings"
	"testing"

	"github.com/redlatch/redlatch/internal/driver"
	"github.com/redlatch/redlatch/internal/sched"
)

// A slowProxy hangs up on INFO, and has time for so many exchanges before its caller gives up.
type slowProxy struct {
	driver.Node
	exchangesLeft int
}

func (p *slowProxy) Exchange(_ context.Context, commands ...*driver.Command) {
	p.exchangesLeft--
	for _, c := range commands {
		if p.exchangesLeft < 0 {
			c.Err = context.Canceled
		} else if c.Args[0] == "info" {
			c.Err = io.EOF
		}
	}
}

func TestHangingUpOnINFOIsFoundOutOverSeveralCalls(t *testing.T) {
	proxy := &slowProxy{}
	d := &Deployment{Config: Config{Replicas: AutoReplicas}, Driver: driver.Single(proxy, nil), Sched: sched.New()}
	e := NewEndpoint(d, proxy, nil)
	for call := 1; call <= infoTries; call++ {
		proxy.exchangesLeft = 2 // That is one INFO and its PING.
		_, err := e.identify(t.Context())
		if blamed := strings.Contains(err.Error(), "hangs up on INFO"); blamed != (call == infoTries) {
			t.Errorf("call %d: %v", call, err)
		}
	}
}
