package doctor

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/cli/connect"
	"github.com/redlatch/redlatch/internal/protocol"
)

// A node is what one primary has said, and how it is to be used.
type node struct {
	label       string
	unreachable error
	roundTrip   time.Duration     // the median
	info        map[string]string // empty if INFO is refused
	appendfsync string            // empty if CONFIG is refused
	refused     map[string]error  // by command, nil for one that works

	topology connect.Topology
	config   connect.Config
	lease    time.Duration
}

func (n *node) number(field string) int64 {
	value, _ := strconv.ParseInt(n.info[field], 10, 64) // 0 if it is missing
	return value
}

func probeName() string { return "redlatch-doctor:" + rand.Text() }

// probe changes nothing on the server.
func probe(ctx context.Context, label string, rdb redis.UniversalClient, prefix string) *node {
	n := &node{label: label, info: map[string]string{}}
	if n.roundTrip, n.unreachable = timeRoundTrip(ctx, rdb); n.unreachable != nil {
		return n
	}
	ctx, cancel := context.WithTimeout(ctx, patience+10*n.roundTrip)
	defer cancel()

	info := rdb.InfoMap(ctx)
	for _, section := range info.Val() {
		maps.Copy(n.info, section)
	}
	n.appendfsync = rdb.ConfigGet(ctx, "appendfsync").Val()["appendfsync"]

	channels := protocol.Lock{Key: prefix + probeName()}.Channels()
	subscription := rdb.Subscribe(ctx, channels...)
	defer subscription.Close()
	_, subscribeErr := subscription.ReceiveTimeout(ctx, patience)
	n.refused = map[string]error{
		"INFO":      info.Err(),
		"SUBSCRIBE": subscribeErr,
		"PUBLISH":   rdb.Publish(ctx, channels[0], 0).Err(),
		"WAIT":      rdb.Do(ctx, "wait", 0, 1).Err(),
		"SCAN":      rdb.Scan(ctx, 0, "", 1).Err(),
	}
	return n
}

func timeRoundTrip(ctx context.Context, rdb redis.UniversalClient) (time.Duration, error) {
	trips := make([]time.Duration, 5)
	for i := range trips {
		ctx, cancel := context.WithTimeout(ctx, patience)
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

// tryLocks uses a lock of each kind, which shows up whatever their scripts are refused.
func tryLocks(ctx context.Context, conn *connect.Conn) Finding {
	locks := []redlatch.Locker{conn.Locks.Mutex(probeName()), conn.Locks.RWMutex(probeName()).Reader()}
	if len(conn.Targets) == 1 {
		locks = append(locks, conn.Locks.Semaphore(probeName(), 1))
	}
	for _, lock := range locks {
		hold, err := lock.TryLock(ctx)
		if err == nil {
			err = hold.Unlock()
		}
		if err != nil {
			return found(Danger, lockingFix(err), "%v", err)
		}
	}
	return fine("a lock of each kind was taken and given back")
}

func lockingFix(err error) string {
	if errors.Is(err, redlatch.ErrNotReplicated) {
		return "Mend replication, or lower --replicas."
	}
	return "Mend any danger above. With --prefix P, an ACL user needs +@scripting +@read +@write +time ~P* ~{P*."
}
