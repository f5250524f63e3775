package primary

import (
	"context"
	"io"
	"strings"
	"testing"

	"github.com/redlatch/redlatch/internal/driver"
	"github.com/redlatch/redlatch/internal/sched"
)

// A slowProxy hangs up on INFO. After one INFO and its PING, it does what afterwards says.
type slowProxy struct {
	driver.Node
	exchanges  int
	afterwards func() error
}

func (p *slowProxy) Exchange(_ context.Context, commands ...*driver.Command) {
	p.exchanges++
	for _, c := range commands {
		if p.exchanges > 2 {
			c.Err = p.afterwards()
		} else if c.Args[0] == "info" {
			c.Err = io.EOF
		}
	}
}

func TestHangingUpOnINFOIsFoundOutOverSeveralCallsUnlessTheLinkFlaps(t *testing.T) {
	for _, flaps := range []bool{false, true} {
		proxy := &slowProxy{}
		d := &Deployment{Config: Config{Replicas: AutoReplicas}, Driver: driver.Single(proxy, nil), Sched: sched.New()}
		e := NewEndpoint(d, proxy, nil)
		for call := 1; call <= infoTries; call++ {
			ctx, timeOut := context.WithCancel(t.Context())
			*proxy = slowProxy{afterwards: func() error {
				if flaps {
					return io.EOF // PING fails too.
				}
				timeOut()
				return ctx.Err()
			}}
			_, err := e.identify(ctx)
			timeOut()
			if blamed := strings.Contains(err.Error(), "hangs up on INFO"); blamed != (call == infoTries && !flaps) {
				t.Errorf("flapping %v, call %d: %v", flaps, call, err)
			}
		}
	}
}
