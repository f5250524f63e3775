//go:build unix

package cli_test

import (
	"testing"

	"github.com/redlatch/redlatch/internal/testbed"
)

const story = `(?s)With no lock.*AGAIN.*[1-9]\d* too many.*With a lock.*is killed.*Sold 6 of 6 tickets, each once`

func TestDemoNeedsNoServerAndIgnoresTheEnvironments(t *testing.T) {
	t.Parallel()
	onEmbedded(t).with("REDLATCH_REDIS=not a URL").run(0, "demo").stdout.has(story)
}

func TestDemoOnARealServerCleansUp(t *testing.T) {
	t.Parallel()
	server := testbed.StartNew(t)
	u := newUser(t, server.URL())
	u.run(0, "demo", "--redis", server.URL()).stdout.has(story)
	testbed.Eventually(t, promptly, "no keys, and no marker", func() bool { return server.Admin().DBSize(t.Context()).Val() == 0 })
	server.Kill()
	u.run(69, "demo", "--redis", server.URL())
}

func TestDemoFailsIfTheLockedSaleGoesWrong(t *testing.T) {
	t.Parallel()
	u, server, _ := onRedis(t)
	p := u.start("demo", "--redis", server.URL())
	p.stdout.await("is killed")
	// The sale now stands still for a lease. Put the tickets sold so far back.
	stock := server.Admin().Keys(t.Context(), "*:stock").Val()
	if len(stock) != 1 {
		t.Fatalf("stock keys: %v", stock)
	}
	must(t, server.Admin().IncrBy(t.Context(), stock[0], 2).Err())
	p.exits(1).stderr.has("went wrong")
}
