package doctor

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/redlatch/redlatch/internal/cli/connect"
	"github.com/redlatch/redlatch/internal/primary"
)

// A product is a server other than Redis and Valkey, known by a field of its INFO
// that gives its version. The table in docs/deployment.md has a row for each.
type product struct {
	field, name string
	caveat, fix string // both empty for one that is tested
}

const kvrocks = "kvrocks_version"

var products = []product{
	{field: kvrocks, name: "Kvrocks"},
	{"dragonfly_version", "Dragonfly", "is not tested, and by default refuses the keys of readers",
		"For read-write locks, start it with --default_lua_flags=allow-undeclared-keys."},
	{"garnet_version", "Garnet", "can give a lock two holders in a mode that cannot be checked from here",
		"Make sure that it runs with --lua-transaction-mode."},
	{"upstash_version", "Upstash", "replicates without acknowledgement, so a failover can lose a lock", "Use fencing tokens."},
	{"rlec_version", "Redis Enterprise", "cannot exclude if the database is Active-Active, which cannot be checked from here",
		"Make sure that it is not."},
}

// checkServer judges what kind of server it is.
func (n *node) checkServer() Finding {
	switch mode := n.info.Mode(); {
	case mode == "sentinel":
		return found(Danger, "Use redis+sentinel://HOST:PORT?master_name=NAME.", "this is a Sentinel, which stores nothing")
	case n.facts.Role == primary.Replica:
		return found(Danger, "Connect to its primary.", "this is a replica")
	case n.facts.Role == primary.OneOfMany:
		return found(Danger, "Use a single primary.", "this is one of several servers that take writes, so it cannot exclude")
	case mode == "cluster" && n.topology != connect.Cluster && n.facts.Role == primary.Primary:
		// A proxy before a cluster gives that mode too, but no role.
		return found(Danger, "Use redis+cluster://HOST:PORT.", "this is one node of a cluster, which has only some of the keys")
	}
	for _, p := range products {
		if version := n.info.Field(p.field); version != "" && p.caveat != "" {
			return found(Warning, p.fix, "%s %s %s", p.name, version, p.caveat)
		} else if version != "" {
			return fine("%s %s", p.name, version)
		}
	}

	var major, minor int
	version := cmp.Or(n.info.Field("valkey_version"), n.info.Field("redis_version"))
	_, err := fmt.Sscanf(version, "%d.%d", &major, &minor)
	switch {
	case err == nil && (major < 6 || major == 6 && minor < 2):
		return found(Danger, "Upgrade to 6.2 or later.", "version %s lacks commands that the locks use", version)
	case err != nil || n.facts.Role == primary.UnknownRole:
		return found(Warning, "Allow INFO, or ask the provider. A proxy must never move a key to another server.",
			"it does not describe itself, so it is not known to be the only primary")
	}
	return fine("version %s, %s", version, n.info.Mode())
}

func (n *node) spread() bool { return errors.Is(n.routing, primary.ErrSpread) }

func (n *node) checkRouting() Finding {
	switch {
	case n.spread():
		return found(Warning, "Run doctor on each of them, and see that the proxy never moves a key to another.",
			"%v, and INFO and WAIT reach only one of them", n.routing)
	case n.routing != nil:
		return found(Warning, "If this is a proxy before several servers, run doctor on each of them.",
			"it is unknown whether all keys are on this server: %v", n.routing)
	}
	return fine("all keys are on this server")
}
