package conformance

import (
	"context"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
	"github.com/redlatch/redlatch/test/valkeybed"
)

const user, password = "app", "secret"

// aclBlocks are the manual's rules for every server, and those that a cluster needs from Redis 7 on.
var aclBlocks = regexp.MustCompile("(?s)## ACL users.*?```text\n(.*?)```.*?```text\n(.*?)```")

// limitToTheManual gives the server a user who has the rules in docs/deployment.md, and must never be refused anything.
func limitToTheManual(t *testing.T, s *testbed.Server, clustered bool) {
	page, err := os.ReadFile("../../docs/deployment.md")
	locktest.Must(t, err)
	blocks := aclBlocks.FindStringSubmatch(string(page))
	rules := blocks[1]
	if clustered && s.Major >= 7 {
		rules += blocks[2]
	}
	command := []any{"acl", "setuser", user, "on", ">" + password, "resetchannels"}
	for _, rule := range strings.Fields(rules) {
		command = append(command, rule)
	}
	locktest.Must(t, s.Admin().Do(t.Context(), command...).Err())
	t.Cleanup(func() {
		refusals, err := s.Admin().ACLLog(context.Background(), 128).Result()
		locktest.Must(t, err)
		for _, r := range refusals {
			// Both clients introduce themselves with CLIENT, and do without.
			if !strings.HasPrefix(r.Object, "client") {
				t.Errorf("the user was refused the %s %s", r.Reason, r.Object)
			}
		}
	})
}

func TestManualsACLServesAllButLockersOnBothClients(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) deployment{
		"AnotherDatabase": func(t *testing.T) deployment { return serverUser(t, 1) },
		"Cluster":         func(t *testing.T) deployment { return clusterUser(t, 0) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := start(t)
			d.valkeyGo = append(d.valkeyGo, valkeybed.New(t, d.forValkeyGo[0]))
			locktest.Must(t, d.nodes[0].Do(t.Context(), "wait", 0, 1).Err())
			for client, onValkeyGo := range map[string]bool{"go-redis": false, "valkey-go": true} {
				t.Run(client, func(t *testing.T) {
					t.Parallel()
					useAllButLockers(t, d.connect(t, onValkeyGo, redlatch.WithPrefix("app:"+client+":")))
				})
			}
		})
	}
}

func useAllButLockers(t *testing.T, c *redlatch.Client) {
	ctx := t.Context()
	ticket, err := locktest.Lock(t, ctx, c.Mutex("passed")).Transfer(ctx)
	locktest.Must(t, err)
	_, err = c.Resume(ctx, ticket)
	locktest.Must(t, err)
	_, err = c.Election("election").Campaign(ctx, "me")
	locktest.Must(t, err)
	broken := 0
	for status, err := range c.List(ctx, "") {
		locktest.Must(t, err)
		holders, err := c.Break(ctx, status)
		locktest.Must(t, err)
		broken += len(holders)
	}
	if broken != 2 {
		t.Errorf("%d of 2 locks were listed and broken", broken)
	}
	records, err := c.History(ctx, "")
	locktest.Must(t, err)
	if len(records) != 2 {
		t.Errorf("the history has %d of 2 breaks", len(records))
	}
	_, err = c.Once("once", time.Minute).Do(ctx, func(context.Context) error { return nil })
	locktest.Must(t, err)

	latch := c.Latch("latch")
	_, err = latch.Set(ctx, 1)
	locktest.Must(t, err)
	impatient, cancel := context.WithTimeout(ctx, 300*time.Millisecond)
	defer cancel()
	locktest.Is(t, latch.Wait(impatient), context.DeadlineExceeded)
	_, err = latch.CountDown(ctx)
	locktest.Must(t, err)
	locktest.Must(t, latch.Wait(ctx))
}
