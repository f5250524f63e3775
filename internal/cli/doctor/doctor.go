// Package doctor examines servers for what endangers locks.
package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/internal/cli/connect"
)

// callTimeout bounds each group of calls to a server.
const callTimeout = 10 * time.Second

// A Level says how much a finding matters.
type Level string

// The levels.
const (
	OK      Level = "ok"
	Warning Level = "warning" // locks work, but less well, or not through every failure
	Danger  Level = "danger"  // locks do not work, or can go wrong with nothing failing
)

// A Finding is the outcome of one check. Its JSON is a published format.
type Finding struct {
	Server string `json:"server"` // empty if it is about all of them together
	Check  string `json:"check"`
	Level  Level  `json:"level"`
	Detail string `json:"detail"`
	Fix    string `json:"fix"`
}

func found(level Level, fix, format string, args ...any) Finding {
	return Finding{Level: level, Detail: fmt.Sprintf(format, args...), Fix: fix}
}

func fine(format string, args ...any) Finding { return found(OK, "", format, args...) }

func (f Finding) about(server, check string) Finding {
	f.Server, f.Check = server, check
	return f
}

// Examine checks every primary behind conn, which was opened from config, for
// locks with the given lease. It reports too whether any server answered.
func Examine(ctx context.Context, conn *connect.Conn, config connect.Config, lease time.Duration) (findings []Finding, reached bool) {
	var (
		mu    sync.Mutex
		nodes []*node
		wg    sync.WaitGroup
	)
	for _, target := range conn.Targets {
		keep := func(n *node) {
			n.topology, n.config, n.lease = target.Topology, config, lease
			mu.Lock()
			defer mu.Unlock()
			nodes = append(nodes, n)
		}
		wg.Go(func() { visit(ctx, target, config.Prefix, keep) })
	}
	wg.Wait()
	slices.SortFunc(nodes, func(a, b *node) int { return strings.Compare(a.label, b.label) })

	for _, n := range nodes {
		reached, n.unreachable = reached || n.unreachable == nil, conn.Explain(n.unreachable)
		findings = append(findings, n.findings()...)
	}
	if conn.IsQuorum() {
		findings = append(findings, checkQuorum(len(conn.Targets), nodes).about("", "quorum"))
	}
	if reached {
		// The guard is looked at first, since the trials begin a grace period on a new server.
		findings = append(findings, checkGuard(ctx, conn, config).about("", "guard"))
		findings = append(findings, tryLocks(ctx, conn, config.Prefix, lease)...)
	}
	return findings, reached
}

// visit probes each of the target's primaries, at once.
func visit(ctx context.Context, target connect.Target, prefix string, keep func(*node)) {
	cluster, ok := target.Redis.(*redis.ClusterClient)
	if !ok {
		keep(probe(ctx, target.Label, target.Redis, prefix))
		return
	}
	slots, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err := cluster.ForEachMaster(slots, func(_ context.Context, primary *redis.Client) error {
		keep(probe(ctx, primary.Options().Addr, primary, prefix))
		return nil
	})
	if err != nil {
		keep(&node{label: target.Label, unreachable: err})
	}
}
