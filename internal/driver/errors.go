package driver

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/redlatch/redlatch/internal/errs"
)

// ErrChangesKeys is in the error with which a node refuses to Admit any call.
var ErrChangesKeys = errors.New("a hook or wrapper of the cluster client changes keys, and locks would bypass it")

// A ServerError is a reply that is an error, as opposed to a failure to get a reply.
type ServerError interface {
	error
	RedisError()
}

// ErrorReply is a ServerError with the given text.
type ErrorReply string

// Error leaves out the line end that Redis 6.2 gives some errors inside a script.
func (e ErrorReply) Error() string { return strings.TrimSpace(string(e)) }

// RedisError implements ServerError.
func (ErrorReply) RedisError() {}

// WithoutArguments cuts from a server's reply the arguments that it repeats.
func WithoutArguments(err error) error {
	reply, _, repeats := strings.Cut(err.Error(), ", with args beginning with")
	if !repeats {
		return err
	}
	return ErrorReply(reply)
}

// A ruling is an error that has been judged with more than its text to go by.
type ruling struct {
	error
	permanent bool
}

func (r ruling) Unwrap() error { return r.error }

// Lasting returns an error for which Permanent reports true.
func Lasting(format string, args ...any) error {
	return ruling{fmt.Errorf(format, args...), true}
}

// Lacking returns the error for a command that a script needs, and that has failed with err.
func Lacking(command string, err error) error {
	if Passing(err) {
		return err
	}
	return Lasting("a script cannot run %s, without which a lock could not be kept safe, waited for or released: "+
		"use Redis 6.2 or later, and allow the command in the ACL (%w)", strings.ToUpper(command), err)
}

// Explain adds to an exchange's error the cause or the way out that it lacks.
func Explain(err error, clustered bool) error {
	switch {
	case Ruled(err):
	case HungUp(err):
		// A server that turns a connection away says why, but a client may take that for a refusal of HELLO.
		return fmt.Errorf("the server, or a proxy before it, closed the connection, "+
			"as Redis does at maxclients, in protected mode, or if it wants TLS: %w", err)
	case Moved(err) && !clustered:
		return fmt.Errorf("the server is one node of a cluster, which needs a cluster client: %w", err)
	}
	return err
}

// Rule returns err with a judgement that Permanent follows.
func Rule(err error, permanent bool) error { return ruling{err, permanent} }

// Ruled reports whether err comes from Rule or Lasting.
func Ruled(err error) bool {
	_, ok := errs.As[ruling](err)
	return ok
}

// Permanent reports whether err will recur until a person changes a setting.
func Permanent(err error) bool {
	if r, ok := errs.As[ruling](err); ok {
		return r.permanent
	}
	// A cluster client follows MOVED, so only a plain client is left with it.
	return DeniesLogin(err) || Refused(err) ||
		begins(err, "moved ", "db index", "select is not") || CrossSlot(err) || has(err, "without any password")
}

// Refused reports whether the server does not offer a command or a key to this
// user, as opposed to being unable to run it just now. A refused login says "user is disabled", but
// nothing about any command. Taken for a refusal of INFO, it would leave the client blind.
func Refused(err error) bool {
	return DeniedByACL(err) || !Passing(err) && !DeniesLogin(err) && has(err,
		"unknown command", "unknown redis command", "unknown subcommand", "not supported", "unsupported", "not allowed", "disabled")
}

// Forbidden reports whether an ACL keeps the user from a key.
func Forbidden(err error) bool { return DeniedByACL(err) && deniesKey.MatchString(gist(err)) }

// ForbiddenChannel reports whether an ACL keeps the user from a channel.
func ForbiddenChannel(err error) bool {
	return DeniedByACL(err) && deniesChannel.MatchString(gist(err))
}

// Passing reports whether the server turned a command away for a state that it
// will leave by itself.
func Passing(err error) bool {
	return Full(err) || begins(err,
		"busy ", "loading ", "readonly ", "masterdown ", "clusterdown ", "tryagain ", "misconf ", "noreplicas ", "max number of clients")
}

// Full reports whether the server has reached its limit of memory.
func Full(err error) bool { return begins(err, "oom ") }

// CrossSlot reports whether a command's keys were in different hash slots.
func CrossSlot(err error) bool { return begins(err, "crossslot") }

// Moved reports whether a key's slot is on another node.
func Moved(err error) bool { return begins(err, "moved ") }

// Rerouted reports whether a cluster may serve the command in a moment, or elsewhere.
func Rerouted(err error) bool { return begins(err, "moved ", "ask ", "tryagain ") }

// NoScript reports whether the server does not have a script.
func NoScript(err error) bool { return begins(err, "noscript") }

// ReadOnly reports whether a replica has refused a write.
func ReadOnly(err error) bool { return begins(err, "readonly ") }

// FromReplica reports whether a server has refused a write or a read because it is a replica.
func FromReplica(err error) bool { return begins(err, "readonly ", "masterdown ") }

// WrongType reports whether a key holds something else than a command expects.
func WrongType(err error) bool { return begins(err, "wrongtype ") }

// FromServer reports whether err is a reply, and not a failure to get one.
func FromServer(err error) bool {
	_, ok := errs.As[ServerError](err)
	return ok
}

// DeniedByACL reports whether an ACL keeps the user from a command, a key or a channel.
func DeniedByACL(err error) bool {
	return begins(err, "noperm", "acl failure", "the user executing the script")
}

// RefusesInfo tells a refusal of INFO from one of a command that sets up the
// connection, which go-redis reports as the error of whatever was to be sent.
func RefusesInfo(err error) bool {
	return Refused(err) && (has(err, "'info") || !has(err, "select", "'client", "'readonly"))
}

// DeniesLogin reports whether either side has refused the other's credentials.
func DeniesLogin(err error) bool {
	_, certificate := errs.As[*tls.CertificateVerificationError](err)
	return certificate || begins(err, "noauth ", "wrongpass ") || has(err, "unauthenticated")
}

// HungUp reports whether the other side accepted a connection and then closed it.
func HungUp(err error) bool {
	// While it sets up a connection, go-redis strips an error's outermost layer.
	call, bare := errs.As[*os.SyscallError](err)
	op, ok := errs.As[*net.OpError](err)
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		ok && carriesData(op.Op) && !op.Timeout() || bare && carriesData(call.Syscall) && !call.Timeout()
}

func carriesData(operation string) bool { return operation == "read" || operation == "write" }

// ReadTimedOut reports whether the client gave up waiting for a reply.
func ReadTimedOut(err error) bool {
	op, ok := errs.As[*net.OpError](err)
	return ok && op.Op == "read" && op.Timeout()
}

var (
	// framing is what servers put before the error of a command inside a script.
	framing = regexp.MustCompile(`^(err |error running script \(.*?\): |(@?user_script|<string>): ?\d+: |-)*`)

	deniesKey     = regexp.MustCompile(` access (a |one of the |at least one of the |the '(?s:.*)' )key`)
	deniesChannel = regexp.MustCompile(` access (a |one of the |the '(?s:.*)' )channel`)
)

// gist returns the server's own words in lower case, starting at the error's code.
// It is empty for any other error: a wrapper's text may hold a lock's name.
func gist(err error) string {
	reply, ok := errs.As[ServerError](err)
	if !ok {
		return ""
	}
	text := strings.ToLower(reply.Error())
	return text[len(framing.FindString(text)):]
}

// begins goes by the start of an error, since the rest may quote a user or a key.
func begins(err error, codes ...string) bool {
	text := gist(err)
	return slices.ContainsFunc(codes, func(code string) bool { return strings.HasPrefix(text, code) })
}

// has looks for phrases that have no code, in what comes before any quotation.
func has(err error, phrases ...string) bool {
	text, _, _ := strings.Cut(gist(err), " with args")
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
}
