package connect

import (
	"fmt"
	"slices"
	"strings"

	"github.com/redlatch/redlatch/internal/cli/text"
	"github.com/redlatch/redlatch/internal/driver"
)

// Explain adds to a failure to use Redis the mistake in the settings that is its likely cause, if
// there is one. It goes only by the error's text and the settings, and asks no server.
func (c *Conn) Explain(err error) error {
	if err == nil {
		return nil
	}
	err = driver.WithoutArguments(err)
	message := strings.ToLower(text.WithoutQuotations(err.Error()))
	for _, target := range c.Targets {
		if hint := target.hint(message); hint != "" {
			return fmt.Errorf("%s (%s)", text.Cause(err), hint)
		}
	}
	return err
}

func (t Target) hint(message string) string {
	says := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(message, phrase) })
	}
	lacks := func(commands ...string) bool {
		// Redis 6.2 has other quotes than later versions.
		return slices.ContainsFunc(commands, func(c string) bool { return says("unknown command '"+c, "unknown command `"+c) })
	}
	_, password := t.login()
	switch {
	case says("noauth ", "protocol error: unauthenticated"):
		return "the server wants a password: give it in REDLATCH_PASSWORD or --password-file"
	case says("wrongpass ") && strings.Trim(password, " \t\"'") != password:
		return "the password begins or ends with a space or a quote, which may be a stray one"
	case says("wrongpass ") && t.Topology == Sentinel:
		return "REDLATCH_PASSWORD is the primary's, and Sentinels that have another need REDLATCH_SENTINEL_PASSWORD"
	case says("certificate required"):
		return "the server wants a client certificate: give --tls-cert and --tls-key"
	case says("cluster support disabled"):
		return "the server is no cluster: leave +cluster out of the URL"
	case says("needs a cluster client"):
		return "the server is one node of a cluster: give it once, as redis+cluster://HOST:PORT"
	case lacks("sentinel"):
		return "the server is no Sentinel: give a Sentinel's port, or leave +sentinel out of the URL"
	case lacks("eval", "scan", "cluster", "select") && t.Topology != Sentinel:
		return "if the server is a Sentinel, use redis+sentinel://HOST:PORT?master_name=NAME"
	case says("redis: nil") && t.Topology == Sentinel:
		return "the Sentinels know no such master_name: SENTINEL MASTERS lists their names"
	case says("eof", "connection reset", "broken pipe", "no answer", "deadline exceeded", "i/o timeout", "like a tls handshake"):
		return t.hintAtSilence()
	}
	return ""
}

// hintAtSilence has a proviso, since an outage looks the same.
func (t Target) hintAtSilence() string {
	const proviso = "if this URL has never worked, "
	hint := "the server may want TLS, with rediss://"
	if t.tls {
		hint = "the port may have no TLS, and want redis://"
	}
	if t.Topology == Sentinel {
		return proviso + "its master_name or a Sentinel's address may be wrong, or " + hint
	}
	return proviso + hint
}
