package guard

import (
	_ "embed"
	"fmt"
	"strconv"
	"strings"
)

// Script is the Lua that reads and writes a marker.
//
//go:embed marker.lua
var Script string

// Name follows the prefix in a marker's key. No lock's name may end with it, or have it before a brace.
const Name = "redlatch:epoch"

// Key returns the marker's key on a server that is not a node of a cluster.
func Key(prefix string) string { return prefix + Name }

// ClusterKey returns the nth of the keys that a marker can have on a cluster. Each primary's marker is
// under the first of them that it owns. It reports false if there is no nth: under a prefix with a hash
// tag all keys are in one slot, and otherwise so many have been tried that each slot has had its turn.
func ClusterKey(prefix string, n int) (key string, ok bool) {
	const enough = 110_000
	_, rest, _ := strings.Cut(prefix, "{")
	if strings.IndexByte(rest, '}') > 0 {
		return Key(prefix), n == 0
	}
	return Key(prefix) + "{" + strconv.Itoa(n) + "}", n < enough
}

// A Marker says what a server has been through. Its times are the server's, in milliseconds, and are
// zero for what has not happened. docs/storage.md gives its text.
type Marker struct {
	// DataSet is when the server was last found to have lost its marker, in microseconds.
	DataSet int64
	// Process is the server's run id, and ReplicationID its replication id.
	Process, ReplicationID string
	// Evicted is how many keys that process has evicted.
	Evicted int64
	// Evicts is true if its policy allows that, and Durable if it syncs each write to its disk.
	Evicts, Durable bool
	// Unacknowledged is true if it has granted locks that its replicas could not be asked about.
	Unacknowledged bool

	WrittenAt int64
	// StartedAt is when the process that began the data set had started.
	StartedAt int64
	// RestartedAt and DeletedAt are the latest times at which locks may have been lost in either way.
	RestartedAt, DeletedAt int64
	// The ends of the grace period, of the lock-delay and of the time for reclaims.
	GraceEnd, DelayEnd, ReclaimEnd int64
}

// Parse reads a marker's text. It ignores any fields that a later release has added.
func Parse(text string) (m Marker, err error) {
	var flags string
	_, err = fmt.Sscan(text, &m.DataSet, &m.Process, &m.ReplicationID, &m.Evicted, &flags,
		&m.WrittenAt, &m.StartedAt, &m.RestartedAt, &m.DeletedAt, &m.GraceEnd, &m.DelayEnd, &m.ReclaimEnd)
	if err != nil {
		return Marker{}, fmt.Errorf("unexpected marker %.200q: %w", text, err)
	}
	m.Evicts, m.Durable, m.Unacknowledged = strings.Contains(flags, "e"), strings.Contains(flags, "d"), strings.Contains(flags, "u")
	return m, nil
}

// keptAll reports whether a server that had the earlier marker has surely kept every key since.
func (m *Marker) keptAll(earlier *Marker) bool {
	return m.DataSet == earlier.DataSet && m.Process == earlier.Process && m.Evicted == earlier.Evicted
}
