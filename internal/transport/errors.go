package transport

import (
	"crypto/tls"
	"errors"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
)

var (
	// ErrNoAnswer ends a call whose time is up.
	ErrNoAnswer = errors.New("no answer in time")

	errWithdrawn = errors.New("withdrawn before it was sent")
)

// Refused reports whether the server does not offer a command to this user,
// as opposed to being unable to run it just now.
func Refused(err error) bool {
	return !passing(err) && mentions(err,
		"noperm", "unknown command", "unknown subcommand", "not supported", "unsupported",
		"not allowed", "disabled", "acl failure", "user executing the script")
}

// Forbidden reports whether an ACL keeps the user from a key.
func Forbidden(err error) bool { return Refused(err) && mentions(err, "key") }

// Permanent reports whether err will recur until a person changes a setting.
func Permanent(err error) bool {
	var certificate *tls.CertificateVerificationError
	if errors.Is(err, redis.ErrClosed) || errors.As(err, &certificate) || redis.IsAuthError(err) {
		return true
	}
	// A cluster client follows MOVED, so only a plain client is left with it.
	return Refused(err) || mentions(err, "moved ", "db index", "without any password")
}

// passing reports whether the server turned a command away for a state that
// it will leave by itself.
func passing(err error) bool {
	return mentions(err, "busy ", "loading ", "readonly ", "masterdown ", "clusterdown ", "tryagain ",
		"oom command", "misconf ", "noreplicas ")
}

func fromServer(err error) bool {
	var reply redis.Error
	return errors.As(err, &reply)
}

// mentions reports whether err is the server's, and has one of the phrases.
func mentions(err error, phrases ...string) bool {
	// Only the server's own words count: a wrapper's may hold a lock's name.
	var reply redis.Error
	if !errors.As(err, &reply) {
		return false
	}
	text := strings.ToLower(reply.Error())
	return slices.ContainsFunc(phrases, func(p string) bool { return strings.Contains(text, p) })
}
