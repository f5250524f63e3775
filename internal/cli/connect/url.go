package connect

import (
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
	errScheme    = errors.New("a URL begins with redis://, rediss://, unix://, redis[s]+sentinel:// or redis[s]+cluster://, or with valkey in place of redis")
	errCommas    = errors.New("a URL has one host and no commas: give further seeds of a cluster or sentinels as ?addr=HOST:PORT&addr=..., " +
		"and a quorum as --redis several times")
	errReplicas = errors.New("locks live on primaries: remove the option that routes commands to replicas")
)

var (
	severalHosts = regexp.MustCompile(`^[^/?]*[,;]|[?&]addr=[^&]*[,;]`)
	anotherURL   = regexp.MustCompile(`(?i)[,; ](redis|valkey)s?(\+\w+)?://`)
)

func newTarget(raw string, k credentials) (Target, error) {
	scheme, rest, _ := strings.Cut(raw, "://")
	scheme, topology, _ := strings.Cut(strings.ToLower(scheme), "+")
	scheme = strings.Replace(scheme, "valkey", "redis", 1)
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
		target, err = standalone(raw, k)
	case Sentinel:
		target, err = sentinel(raw, k)
	case Cluster:
		target, err = cluster(raw, k)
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

// withoutValues is go-redis's complaint about a URL, less the part of the URL that it repeats.
// Only an option's name is kept, and not even that where it may be the end of a password.
func withoutValues(err error, raw string) error {
	what, names, _ := strings.Cut(strings.TrimPrefix(err.Error(), "redis: "), ": ")
	switch {
	case what == "unexpected option" && strings.Contains(raw, names+"=") && !strings.Contains(raw, "password="):
		return errors.New(what + ": " + names)
	case what == "unexpected option":
		return errors.New(what + " after the ? (percent-encode any & in a password)")
	}
	return errors.New(what)
}

func standalone(raw string, k credentials) (Target, error) {
	o, err := redis.ParseURL(raw)
	if err != nil {
		return Target{}, withoutValues(err, raw)
	}
	o.Dialer, err = k.dialer(o.TLSConfig, o.DialTimeout, o)
	if err != nil {
		return Target{}, err
	}
	o.CredentialsProvider, o.ContextTimeoutEnabled = k.login(o.Username, o.Password), true
	return Target{Label: o.Addr, Redis: redis.NewClient(o), login: o.CredentialsProvider}, nil
}

func sentinel(raw string, k credentials) (Target, error) {
	o, err := redis.ParseFailoverURL(raw)
	switch {
	case err != nil:
		return Target{}, withoutValues(err, raw)
	case o.MasterName == "":
		return Target{}, errors.New("a Sentinel URL needs ?master_name=NAME")
	case o.ReplicaOnly || o.RouteByLatency || o.RouteRandomly:
		return Target{}, errReplicas
	}
	o.Dialer, err = k.dialer(o.TLSConfig, o.DialTimeout, o)
	if err != nil {
		return Target{}, err
	}
	o.CredentialsProvider, o.ContextTimeoutEnabled = k.login(o.Username, o.Password), true
	if o.SentinelPassword == "" {
		o.OnConnect = k.sentinelLogin(o.SentinelUsername, o.CredentialsProvider)
	}
	return Target{Label: o.MasterName + " at " + o.SentinelAddrs[0], Redis: redis.NewFailoverClient(o), login: o.CredentialsProvider}, nil
}

func cluster(raw string, k credentials) (Target, error) {
	o, err := redis.ParseClusterURL(raw)
	switch {
	case err != nil:
		return Target{}, withoutValues(err, raw)
	case o.ReadOnly || o.RouteByLatency || o.RouteRandomly:
		return Target{}, errReplicas
	}
	o.Dialer, err = k.dialer(o.TLSConfig, o.DialTimeout, o)
	if err != nil {
		return Target{}, err
	}
	o.CredentialsProvider, o.ContextTimeoutEnabled = k.login(o.Username, o.Password), true
	return Target{Label: o.Addrs[0], Redis: redis.NewClusterClient(o), login: o.CredentialsProvider}, nil
}
