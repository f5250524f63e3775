package redlatch

import (
	"context"

	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/seam"
)

func init() {
	seam.AsProcess = func(host string, pid int) any {
		return ClientOption(func(c *config) { c.host, c.pid = host, pid })
	}
	seam.Expel = func(hold any) bool {
		s := hold.(*Hold).state
		call := s.client.engine.NewCall()
		return s.await(context.Background(), call, core.Expel{Waiter: &call.Waiter, Hold: &s.core}) == nil
	}
}
