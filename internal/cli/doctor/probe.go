package doctor

import (
	"context"
	"crypto/rand"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/internal/cli/connect"
	"github.com/redlatch/redlatch/internal/driver/goredis"
	"github.com/redlatch/redlatch/internal/primary"
	"github.com/redlatch/redlatch/internal/store"
	redisstore "github.com/redlatch/redlatch/internal/store/redis"
)

// A node is what one primary has said, and how it is to be used.
type node struct {
	label       string
	unreachable error
	roundTrip   time.Duration    // the median
	info        primary.Info     // empty if INFO is refused
	facts       primary.Facts    // what the library makes of it
	appendfsync string           // empty if CONFIG is refused
	skipsSync   bool             // it does not sync while it saves or rewrites its file
	routing     error            // why scripts are not known to run on the server that answers INFO
	refused     map[string]error // by command, nil for one that works

	topology connect.Topology
	config   connect.Config
	lease    time.Duration
}

func probeName() string { return "redlatch-doctor:" + rand.Text() }

// probe changes nothing on the server.
func probe(ctx context.Context, label string, rdb redis.UniversalClient, prefix string) *node {
	n := &node{label: label}
	n.roundTrip, n.unreachable = timeRoundTrip(ctx, rdb)
	if n.unreachable != nil {
		return n
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout+10*n.roundTrip)
	defer cancel()

	info := rdb.Info(ctx)
	n.info = primary.Info(info.Val() + rdb.Info(ctx, "commandstats").Val())
	n.facts, _ = new(primary.Memory).Learn(n.info, primary.AllSections, 0)
	if n.mayBeProxied() {
		_, n.routing = primary.CheckRouting(ctx, goredis.NewNode(rdb), prefix+probeName())
	}
	settings := rdb.ConfigGet(ctx, "*appendfsync*").Val()
	n.appendfsync, n.skipsSync = settings["appendfsync"], settings["no-appendfsync-on-rewrite"] == "yes"

	key := prefix + probeName()
	channels := redisstore.Channels(key, store.Mutex)
	subscription := rdb.Subscribe(ctx, channels...)
	defer subscription.Close()
	_, subscribeErr := subscription.ReceiveTimeout(ctx, callTimeout)
	n.refused = map[string]error{
		"INFO":        info.Err(),
		"SUBSCRIBE":   subscribeErr,
		"PUBLISH":     publish(ctx, rdb, key, channels[0]),
		"WAIT":        rdb.Do(ctx, "wait", 0, 1).Err(),
		"SCAN":        rdb.Scan(ctx, 0, "", 1).Err(),
		"CLIENT INFO": rdb.Do(ctx, "client", "info").Err(),
	}
	return n
}

// mayBeProxied reports whether the server says that it stands alone, and has a name
// by which it could be told from others behind the same address.
func (n *node) mayBeProxied() bool {
	return n.facts.Mode == "standalone" && n.facts.ReplicationID != ""
}

// publish does so from a script, as a release does. A node of a cluster may not
// have the key, and is then asked directly.
func publish(ctx context.Context, rdb redis.UniversalClient, key, channel string) error {
	err := rdb.Eval(ctx, "return redis.call('publish', ARGV[1], '0')", []string{key}, channel).Err()
	if _, moved := redis.IsMovedError(err); moved {
		return rdb.Publish(ctx, channel, 0).Err()
	}
	return err
}

func timeRoundTrip(ctx context.Context, rdb redis.UniversalClient) (time.Duration, error) {
	trips := make([]time.Duration, 5)
	for i := range trips {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		sent := time.Now()
		err := rdb.Ping(ctx).Err()
		cancel()
		if err != nil && !redis.IsPermissionError(err) { // a refusal is an answer too
			return 0, err
		}
		trips[i] = time.Since(sent)
	}
	slices.Sort(trips)
	return trips[len(trips)/2], nil
}
