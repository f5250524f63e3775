// Package connect turns the command's connection settings into clients.
package connect

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
)

// Config holds the settings that all commands share.
type Config struct {
	URLs           []string // several make a quorum
	Prefix         string
	User, Password string // for URLs that have none

	CAFile, CertFile, KeyFile string

	Replicas       *int // nil leaves it to the library
	ReplicaTimeout time.Duration
	RestartGuard   *time.Duration // nil leaves it to the library, and zero turns the guard off
}

// A Target is what one URL names.
type Target struct {
	Label    string // names it to the user, without credentials
	Topology Topology
	Redis    redis.UniversalClient

	// These are for explaining errors.
	addr     string // the first, unless it is a Unix socket
	tls      bool
	password string
	failover *redis.FailoverOptions
}

// A Conn is a lock client and the Redis clients under it.
type Conn struct {
	Locks   *redlatch.Client
	Targets []Target

	prefix    string
	diagnosis diagnosis
}

// Open makes the clients and does no network I/O, so any error is one in c or opts.
func (c Config) Open(opts ...redlatch.ClientOption) (_ *Conn, err error) {
	conn := &Conn{prefix: c.Prefix}
	defer func() {
		if err != nil {
			conn.Close()
		}
	}()
	var nodes []redis.UniversalClient
	for _, url := range c.URLs {
		target, err := c.target(url)
		if err != nil {
			return nil, fmt.Errorf("--redis: %w", err)
		}
		repeated := slices.ContainsFunc(conn.Targets, func(t Target) bool { return strings.EqualFold(t.Label, target.Label) })
		conn.Targets, nodes = append(conn.Targets, target), append(nodes, target.Redis)
		if repeated {
			return nil, fmt.Errorf("--redis: %s is given twice, and a quorum needs independent servers", target.Label)
		}
	}

	opts = append(opts, redlatch.WithPrefix(c.Prefix))
	if c.Replicas != nil {
		opts = append(opts, redlatch.WithReplicas(*c.Replicas, c.ReplicaTimeout))
	}
	if c.RestartGuard != nil {
		opts = append(opts, redlatch.WithRestartGuard(*c.RestartGuard))
	}
	if len(nodes) > 1 {
		conn.Locks, err = redlatch.NewQuorum(nodes, opts...)
	} else {
		conn.Locks, err = redlatch.New(nodes[0], opts...)
	}
	if err != nil {
		return nil, err
	}
	return conn, nil
}

// Close closes every client.
func (c *Conn) Close() {
	if c.Locks != nil {
		_ = c.Locks.Close()
	}
	for _, target := range c.Targets {
		_ = target.Redis.Close()
	}
}

// setUpTLS loads the configured files into config, which is nil for a URL without TLS.
// options points to the go-redis options that it is a part of.
func (c Config) setUpTLS(config *tls.Config, options any) error {
	if config == nil {
		if c.CAFile != "" || c.CertFile != "" || c.KeyFile != "" {
			return errors.New("certificates are given, but the URL does not ask for TLS: begin it with rediss")
		}
		return nil
	}
	// go-redis dials five times for each try of a command, even after a refused
	// certificate. A call's time could be up before the cause came back.
	// Its older versions have the setting only for a single server.
	if dials := reflect.ValueOf(options).Elem().FieldByName("DialerRetries"); dials.IsValid() && dials.IsZero() {
		dials.SetInt(1)
	}
	if c.CAFile != "" {
		pem, err := os.ReadFile(c.CAFile)
		if err != nil {
			return fmt.Errorf("--tls-ca: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return fmt.Errorf("--tls-ca: no PEM certificate in %q", c.CAFile)
		}
	}
	if c.CertFile != "" || c.KeyFile != "" {
		pair, err := tls.LoadX509KeyPair(c.CertFile, c.KeyFile)
		if err != nil {
			return fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return nil
}
