package primary

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// Info is the text of one or more sections of INFO.
type Info string

// Field returns the value of a field, or "" if there is none.
func (i Info) Field(name string) string {
	for line := range strings.Lines(string(i)) {
		if rest, ok := strings.CutPrefix(line, name); ok && strings.HasPrefix(rest, ":") {
			return strings.TrimSpace(rest[1:])
		}
	}
	return ""
}

// Number returns the value of a field, or 0 if it is missing or no number.
func (i Info) Number(name string) int64 {
	n, _ := strconv.ParseInt(i.Field(name), 10, 64)
	return n
}

// Mode is "standalone", "cluster" or "sentinel", or "" if the server does not say.
func (i Info) Mode() string { return cmp.Or(i.Field("redis_mode"), i.Field("server_mode")) }

// A Role is a server's part in replication.
type Role uint8

// The roles.
const (
	UnknownRole Role = iota
	Primary
	Replica
	// OneOfMany takes writes beside other servers, as KeyDB's active replicas do.
	OneOfMany
)

// ParseRole reads a role as INFO and HELLO spell it. A word that is neither
// primary nor replica is not taken to be safe.
func ParseRole(word string) Role {
	switch word {
	case "":
		return UnknownRole
	case "master", "primary":
		return Primary
	case "slave", "replica":
		return Replica
	}
	return OneOfMany
}

// Role is the role that the replication section names.
func (i Info) Role() Role { return ParseRole(i.Field("role")) }

// loadingStates are those of a replica that has yet to receive the data.
var loadingStates = []string{
	"wait_bgsave", "send_bulk", "send_bulk_and_stream", "wait_rdb_channel", "bg_transfer", "preparation", "full_sync",
}

// staleLag is after how many seconds of silence a replica is no longer waited for. One that is
// frozen stays listed for a minute, which would outlast every hold's lease.
const staleLag = 5

// Replicas counts the replicas that are connected. One counts as online unless its state says
// that it is still loading, and as current if it has also been heard from lately.
func (i Info) Replicas() (online, current, loading int64) {
	for line := range strings.Lines(string(i)) {
		rest, ok := strings.CutPrefix(line, "slave")
		if !ok || rest == "" || rest[0] < '0' || rest[0] > '9' {
			continue
		}
		if slices.Contains(loadingStates, item(rest, "state")) {
			loading++
			continue
		}
		online++
		lag, _ := strconv.Atoi(item(rest, "lag")) // One that gives none is taken to be current.
		if lag < staleLag {
			current++
		}
	}
	return online, current, loading
}

// unlisted is how many replicas the server counts beyond those that it lists.
func (i Info) unlisted(listed int64) int64 { return max(i.Number("connected_slaves")-listed, 0) }

// ReplicasUnknown reports whether the replication section is missing, or leaves
// out the role or the number of replicas.
func (i Info) ReplicasUnknown() bool {
	online, _, _ := i.Replicas()
	return i.Role() == UnknownRole || online == 0 && i.Field("connected_slaves") == ""
}

// syncs is how often a replica has attached to this process, by the commandstats
// section. A backup by redis-cli --rdb does not count, since it sends SYNC.
func (i Info) syncs() int64 { return i.calls("psync") }

// infos is how often this process has answered INFO, by the commandstats section.
func (i Info) infos() int64 { return i.calls("info") }

// calls is how often a command has succeeded.
func (i Info) calls(command string) int64 {
	stats := i.Field("cmdstat_" + command)
	calls, _ := strconv.ParseInt(item(stats, "calls"), 10, 64)
	failed, _ := strconv.ParseInt(item(stats, "failed_calls"), 10, 64)
	return calls - failed
}

// item returns one value of a list such as "ip=10.0.0.7,state=online".
func item(list, name string) string {
	for pair := range strings.SplitSeq(list, ",") {
		if value, ok := strings.CutPrefix(pair, name+"="); ok {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
