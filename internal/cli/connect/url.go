package connect

import (
	"cmp"
	"errors"
	"net/url"
	"regexp"
	"strings"

	"github.com/redis/go-redis/v9"
)

// A Topology is the part of a URL's scheme after the plus sign.
type Topology string

// The topologies.
const (
	Standalone Topology = ""
	Sentinel   Topology = "sentinel"
	Cluster    Topology = "cluster"
)

var (
	// The parsers' own messages quote the URL, or the piece of a password that they misread.
	errMalformed = errors.New("malformed URL (percent-encode any of / ? # % @ in a password, or use REDLATCH_PASSWORD)")
	errScheme    = errors.New("a URL begins with redis://, rediss://, unix://, redis[s]+sentinel:// or redis[s]+cluster://")
	errCommas    = errors.New("a URL has one host and no commas: give further seeds of a cluster or sentinels as ?addr=HOST:PORT&addr=..., " +
		"and a quorum as --redis several times")
	errReplicas = errors.New("locks live on primaries: remove the option that routes commands to replicas")
)

var (
	severalHosts = regexp.MustCompile(`^[^/?]*[,;]|[?&]addr=[^&]*[,;]`)
	anotherURL   = regexp.MustCompile(`(?i)[,; ]rediss?(\+\w+)?://`)
)

func (c Config) target(raw string) (Target, error) {
	scheme, rest, _ := strings.Cut(raw, "://")
	scheme, topology, _ := strings.Cut(strings.ToLower(scheme), "+")
	if scheme != "redis" && scheme != "rediss" && scheme != "unix" {
		return Target{}, errScheme
	}
	raw = scheme + "://" + rest
	u, err := url.Parse(raw)
	if severalHosts.MatchString(rest[strings.LastIndex(rest, "@")+1:]) || anotherURL.MatchString(rest) {
		return Target{}, errCommas
	} else if err != nil || rest == "" || u.Fragment != "" || strayAt(u) {
		return Target{}, errMalformed
	}

	var target Target
	switch Topology(topology) {
	case Standalone:
		target, err = c.standalone(raw)
	case Sentinel:
		target, err = c.sentinel(raw)
	case Cluster:
		target, err = c.cluster(raw)
	default:
		return Target{}, errScheme
	}
	target.Topology, target.tls = Topology(topology), scheme == "rediss"
	return target, err
}

// strayAt reports an @ that shows a password to have been cut short by / or ?.
func strayAt(u *url.URL) bool {
	return strings.Contains(u.RawQuery, "@") || u.Host != "" && strings.Contains(u.Path, "@")
}

func (c Config) standalone(url string) (Target, error) {
	o, err := redis.ParseURL(url)
	if err != nil {
		return Target{}, err
	}
	if err := c.setUpTLS(o.TLSConfig, o); err != nil {
		return Target{}, err
	}
	o.Username, o.Password = cmp.Or(o.Username, c.User), cmp.Or(o.Password, c.Password)
	o.ContextTimeoutEnabled = true
	target := Target{Label: o.Addr, Redis: redis.NewClient(o), password: o.Password}
	if o.Network == "tcp" {
		target.addr = o.Addr
	}
	return target, nil
}

func (c Config) sentinel(url string) (Target, error) {
	o, err := redis.ParseFailoverURL(url)
	switch {
	case err != nil:
		return Target{}, err
	case o.MasterName == "":
		return Target{}, errors.New("a Sentinel URL needs ?master_name=NAME")
	case o.ReplicaOnly || o.RouteByLatency || o.RouteRandomly:
		return Target{}, errReplicas
	}
	if err := c.setUpTLS(o.TLSConfig, o); err != nil {
		return Target{}, err
	}
	o.Username, o.Password = cmp.Or(o.Username, c.User), cmp.Or(o.Password, c.Password)
	o.ContextTimeoutEnabled = true
	return Target{Label: o.MasterName + " at " + o.SentinelAddrs[0], Redis: redis.NewFailoverClient(o), password: o.Password, failover: o, addr: o.SentinelAddrs[0]}, nil
}

func (c Config) cluster(url string) (Target, error) {
	o, err := redis.ParseClusterURL(url)
	switch {
	case err != nil:
		return Target{}, err
	case o.ReadOnly || o.RouteByLatency || o.RouteRandomly:
		return Target{}, errReplicas
	}
	if err := c.setUpTLS(o.TLSConfig, o); err != nil {
		return Target{}, err
	}
	o.Username, o.Password = cmp.Or(o.Username, c.User), cmp.Or(o.Password, c.Password)
	o.ContextTimeoutEnabled = true
	return Target{Label: o.Addrs[0], Redis: redis.NewClusterClient(o), password: o.Password, addr: o.Addrs[0]}, nil
}
