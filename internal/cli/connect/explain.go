package connect

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/internal/cli/text"
	"github.com/redlatch/redlatch/internal/driver"
	"github.com/redlatch/redlatch/internal/errs"
)

const (
	probePatience = time.Second
	// probeEvery keeps a command that runs through an outage from probing after each failure.
	probeEvery = 30 * time.Second
)

// A diagnosis is what probing the servers has last found.
type diagnosis struct {
	mu    sync.Mutex
	at    time.Time
	found string
}

// Explain puts before the text of a failure to use Redis the mistake in the settings that has caused it,
// if it can find one. It may take a second, and works after Close.
func (c *Conn) Explain(err error) error {
	if err == nil {
		return nil
	}
	cause := c.fromReply(err)
	if cause == "" {
		cause = c.fromProbes(err)
	}
	if cause == "" {
		return err
	}
	return fmt.Errorf("%s (%s)", cause, text.Cause(err))
}

func (c *Conn) fromReply(err error) string {
	says := func(phrase string) bool { return strings.Contains(err.Error(), phrase) }
	padded := func(t Target) bool { return strings.Trim(t.password, " \t\"'") != t.password }
	switch {
	case says("NOAUTH ") || says("Protocol error: unauthenticated"):
		return "the server wants a password: give it in REDLATCH_PASSWORD or --password-file"
	case says("WRONGPASS ") && slices.ContainsFunc(c.Targets, padded):
		return "the password begins or ends with a space or a quote, which may be a stray one"
	case says("cluster support disabled"):
		return "the server is no cluster: leave +cluster out of the URL"
	case says("unknown command 'sentinel'"), says("unknown command `sentinel`"):
		return "the server is no Sentinel: give a Sentinel's port, or leave +sentinel out of the URL"
	case says("needs a cluster client"):
		return "the server is one node of a cluster: give it once, as redis+cluster://HOST:PORT"
	}
	return ""
}

// fromProbes asks only the addresses that the user has given, and sends them no password
// that would not be sent anyway.
func (c *Conn) fromProbes(err error) string {
	if driver.DeniesLogin(err) || driver.Passing(err) || text.SaysDataWasLost(err) {
		return ""
	}
	d := &c.diagnosis
	d.mu.Lock()
	defer d.mu.Unlock()
	if time.Since(d.at) < probeEvery {
		return d.found
	}
	ctx, cancel := context.WithTimeout(context.Background(), probePatience)
	defer cancel()
	found := make([]string, len(c.Targets))
	var wg sync.WaitGroup
	for i, t := range c.Targets {
		wg.Go(func() { found[i] = t.probe(ctx) })
	}
	wg.Wait()
	d.at, d.found = time.Now(), cmp.Or(found...)
	return d.found
}

func (t Target) probe(ctx context.Context) string {
	if t.addr == "" {
		return ""
	}
	switch answer := exchange(ctx, t.addr, "ROLE\r\n"); {
	case answer != "" && t.tls:
		return t.addr + " does not speak TLS: begin the URL with redis, or give the TLS port"
	case answer == "" && !t.tls && speaksTLS(ctx, t.addr):
		return t.addr + " speaks TLS: begin the URL with rediss"
	case strings.Contains(answer, "\r\nsentinel\r\n") && t.Topology != Sentinel:
		return t.addr + " is a Sentinel: use redis+sentinel://HOST:PORT?master_name=NAME"
	case t.Topology == Sentinel:
		return t.unknownMaster(ctx)
	}
	return ""
}

// exchange returns the start of a server's answer to a command without TLS, if it is one of Redis's.
func exchange(ctx context.Context, addr, command string) string {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return ""
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	fmt.Fprint(conn, command)
	answer := make([]byte, 64)
	if n, _ := conn.Read(answer); n > 0 && (answer[0] == '*' || answer[0] == '-') {
		return string(answer[:n])
	}
	return ""
}

func speaksTLS(ctx context.Context, addr string) bool {
	// It trusts nobody, so a server that speaks TLS always ends at its certificate.
	dialer := tls.Dialer{Config: &tls.Config{RootCAs: x509.NewCertPool()}}
	_, err := dialer.DialContext(ctx, "tcp", addr)
	_, ok := errs.As[*tls.CertificateVerificationError](err)
	return ok
}

func (t Target) unknownMaster(ctx context.Context) string {
	o := t.failover
	sentinel := redis.NewSentinelClient(&redis.Options{
		Addr: t.addr, Username: o.SentinelUsername, Password: o.SentinelPassword, TLSConfig: o.TLSConfig, ContextTimeoutEnabled: true,
	})
	defer sentinel.Close()
	if errors.Is(sentinel.GetMasterAddrByName(ctx, o.MasterName).Err(), redis.Nil) {
		return fmt.Sprintf("the Sentinel at %s knows no master_name %q: SENTINEL MASTERS lists its names", t.addr, o.MasterName)
	}
	return ""
}
