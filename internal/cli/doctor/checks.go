package doctor

import (
	"cmp"
	"fmt"
	"time"

	"github.com/redlatch/redlatch/internal/cli/connect"
	"github.com/redlatch/redlatch/internal/driver"
	"github.com/redlatch/redlatch/internal/guard"
	"github.com/redlatch/redlatch/internal/primary"
)

func (n *node) findings() []Finding {
	if n.unreachable != nil {
		fix := "Check the address, the credentials and the certificates, and that the server is up. A proxy must answer HELLO."
		return []Finding{found(Danger, fix, "%v", n.unreachable).about(n.label, "server")}
	}
	var all []Finding
	add := func(check string, f Finding) { all = append(all, f.about(n.label, check)) }
	server := n.checkServer()
	add("server", server)
	if server.Level != Danger {
		if n.mayBeProxied() {
			add("routing", n.checkRouting())
		}
		if n.spread() {
			n.info = "" // It describes only one of the servers.
		}
		add("eviction", n.checkEviction())
		add("persistence", n.checkPersistence())
		add("replicas", n.checkReplicas())
	}
	for _, f := range n.checkCommands() {
		add("commands", f)
	}
	add("latency", n.checkLatency())
	return all
}

func (n *node) checkEviction() Finding {
	const fix = "CONFIG SET maxmemory-policy noeviction, or keep locks on a server that is not a cache."
	policy, limit, used := n.info.Field("maxmemory_policy"), n.info.Number("maxmemory"), n.info.Number("used_memory")
	switch {
	case n.info.Field(kvrocks) != "":
		return fine("Kvrocks keeps its keys on disk, and evicts none")
	case policy == "":
		return found(Warning, "Make sure with the provider that no key is evicted.", "the policy is unknown, and most can evict a lock that is held")
	case policy != "noeviction" && limit > 0:
		return found(Danger, fix, "%s %s", policy, n.evictionCost())
	case policy != "noeviction":
		return found(Warning, fix, "%s can evict a lock that is held, once maxmemory is set", policy)
	case limit > 0 && used > limit/10*9:
		return found(Warning, "Free some memory, or raise maxmemory.",
			"%d%% of maxmemory is used, and a full server grants no locks", 100*used/limit)
	}
	return fine("no key is evicted")
}

// evictionCost says what the restart guard makes of an eviction.
func (n *node) evictionCost() string {
	const evicts = "can evict a lock that is held"
	wait := n.config.RestartGuard
	switch {
	case guardIsOff(n.config):
		return evicts + ", and let a second holder in"
	case wait != nil && *wait >= n.lease:
		return fmt.Sprintf("%s: the hold is lost, and grants wait for %v after each eviction", evicts, *wait)
	case wait != nil:
		return fmt.Sprintf("%s: the hold is lost, grants wait for %v after each eviction, and a holder that is cut off is not told", evicts, *wait)
	}
	return fmt.Sprintf("%s: the hold is lost, and during evictions each grant is %v slower so that the holder is told first, unless it is cut off", evicts, guard.LockDelay)
}

func (n *node) checkPersistence() Finding {
	appends := n.info.Field("aof_enabled") == "1"
	switch {
	case appends && n.appendfsync == "always" && !n.skipsSync:
		return fine("locks survive a restart")
	case n.config.RestartGuard != nil && *n.config.RestartGuard >= n.lease && n.refused["INFO"] == nil:
		return fine("the restart guard outlasts the locks that a restart forgets")
	}
	fix := fmt.Sprintf("Give every client --restart-guard %v (WithRestartGuard), use fencing tokens, or set appendonly yes and appendfsync always.", n.lease)
	then := "; a running holder reclaims its lock, but a ticket is lost, and a holder that is cut off may be joined by a second"
	if guardIsOff(n.config) {
		then = ", and the restart guard is off"
	}
	switch {
	case n.refused["INFO"] != nil:
		return found(Warning, "Allow +info, or use fencing tokens.",
			"it is unknown whether a restart forgets locks that are held, and without INFO a restart from a snapshot goes unnoticed")
	case n.info.Field("aof_enabled") == "":
		return found(Warning, fix, "it is unknown whether a restart forgets locks that are held%s", then)
	case appends && n.appendfsync == "always":
		return found(Warning, "CONFIG SET no-appendfsync-on-rewrite no.", "a power cut during a rewrite can forget locks that are held%s", then)
	case appends:
		return found(Warning, fix, "appendfsync is %s, so a power cut can forget locks that are held%s", cmp.Or(n.appendfsync, "unknown"), then)
	}
	return found(Warning, fix, "a restart forgets locks that are held%s", then)
}

func (n *node) checkReplicas() Finding {
	have, want := n.facts.Online, n.config.Replicas
	acks := max(n.facts.Current, 1)
	if want != nil {
		acks = int64(*want)
	}
	switch {
	case n.info.ReplicasUnknown() && (want == nil || acks == 0):
		return found(Warning, "Ask the provider how many there are, and give that as --replicas (WithReplicas), or use fencing tokens.",
			"they are unknown, and none acknowledges a lock, so a failover can lose it")
	case n.info.ReplicasUnknown():
		return found(Warning, "Make sure with the provider that there are no more.",
			"they are unknown, and a failover to any but the %d that acknowledge a lock can lose it", acks)
	case want != nil && acks > have:
		return found(Danger, "Connect more replicas, or lower --replicas.",
			"%d must acknowledge each lock, but %d are connected", acks, have)
	case have == 0 && n.facts.Replicated && want == nil:
		return found(Danger, "Reconnect it, or connect to the new primary. If it is gone for good, use --replicas 0 (WithReplicas).",
			"one has left, and may have taken this server's place, so no lock is granted")
	case have == 0 && n.facts.Replicated:
		return found(Warning, "Make sure that it is gone for good.", "one has left, and may have taken this server's place")
	case have == 0 && n.topology != connect.Standalone:
		return found(Warning, "Connect a replica.", "none is connected, so nothing can take over from this primary")
	case have == 0:
		return fine("it lists none")
	case acks > 0 && n.refused["WAIT"] != nil:
		return found(Warning, "Allow +wait, or use fencing tokens.", "%d connected, but WAIT fails, so a failover can lose a lock", have)
	case want == nil && n.facts.Current == 0:
		return found(Danger, "Mend replication.", "%d connected, but none keeps up, so no lock is granted", have)
	case want == nil && acks < have:
		return found(Warning, "Mend or disconnect those that lag, or use fencing tokens.",
			"%d of %d keep up and acknowledge each lock, and a failover to another can lose it", acks, have)
	case acks < have:
		return found(Warning, "Leave out --replicas (WithReplicas), so that all that keep up acknowledge, or use fencing tokens.",
			"%d of %d acknowledge each lock, and a failover to another can lose it", acks, have)
	}
	return fine("%d connected, and each lock waits for as many", have)
}

func (n *node) checkCommands() []Finding {
	const pubsub = "Allow +@pubsub and the channels &* in the ACL, or where that cannot be done, use WithPollOnly."
	var refusals []Finding
	for _, c := range []struct{ name, cost, fix string }{
		{"SUBSCRIBE", "waiters poll, about once a second", pubsub},
		{"PUBLISH", "a release wakes nobody", pubsub},
		{"INFO", "replicas, evictions and a restart from a snapshot go unnoticed, and no lock is reclaimed after a restart",
			"Allow +info, or give --replicas (WithReplicas) and use fencing tokens."},
		{"CLIENT INFO", "a SELECT on the Redis client of an application's locks goes unnoticed",
			"Allow +client|info, or give the locks a Redis client of their own."},
		{"WAIT", "replicas cannot acknowledge a lock", "Allow +wait, or use fencing tokens."},
		{"SCAN", "ls and top do not work", "Allow +scan."},
	} {
		if err := n.refused[c.name]; err != nil && (n.facts.Role != primary.Replica || driver.Refused(err)) {
			refusals = append(refusals, found(Warning, c.fix, "%s fails, so %s: %v", c.name, c.cost, err))
		}
	}
	if len(refusals) == 0 {
		return []Finding{fine("pub/sub, INFO, CLIENT INFO, WAIT and SCAN work")}
	}
	return refusals
}

func (n *node) checkLatency() Finding {
	trip := n.roundTrip.Round(10 * time.Microsecond)
	fix := fmt.Sprintf("Use a lease of %v or more, or a nearer server.", (30*trip).Truncate(time.Second)+time.Second)
	switch {
	case trip > n.lease/3:
		return found(Danger, fix, "a round trip takes %v, longer than the time between renewals of a %v lease", trip, n.lease)
	case trip > n.lease/30:
		return found(Warning, fix, "a round trip takes %v, which leaves a %v lease few tries at each renewal", trip, n.lease)
	}
	return fine("a round trip takes %v, against a lease of %v", trip, n.lease)
}

func checkQuorum(size int, nodes []*node) Finding {
	labels, nameless := map[string]string{}, ""
	for _, n := range nodes {
		id := cmp.Or(n.info.Field("run_id"), n.facts.ReplicationID)
		if other, ok := labels[id]; ok && id != "" {
			return found(Danger, "Name each server once.", "%s and %s are the same server", other, n.label)
		}
		labels[id] = n.label
		if id == "" {
			nameless = n.label
		}
	}
	if nameless != "" {
		return found(Warning, "Make sure that each URL leads to another server.", "%s gives no id, so the servers are not known to differ", nameless)
	}
	if size%2 == 0 {
		return found(Warning, "Use an odd number of servers.", "%d servers survive no more failures than %d", size, size-1)
	}
	return fine("%d servers, of which %d may fail", size, size/2)
}
