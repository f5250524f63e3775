package connect

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"reflect"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/internal/driver"
)

// A Password is given as text, or as the only line of a file.
type Password struct{ Text, File string }

// credentials are what a new connection proves itself with. Each call reads its files again.
type credentials struct {
	user             string
	password         func() string
	sentinelPassword func() string
	certificates     func() certificates // nil if no file is given
}

type certificates struct {
	authorities *x509.CertPool // nil for the system's
	own         []tls.Certificate
}

func (c Config) credentials() (k credentials, err error) {
	k.user = c.User
	k.password, err = c.Password.reader("--password-file")
	if err != nil {
		return k, err
	}
	k.sentinelPassword, err = c.SentinelPassword.reader("--sentinel-password-file")
	if err != nil || c.CAFile == "" && c.CertFile == "" && c.KeyFile == "" {
		return k, err
	}
	ca, cert, key := &file{flag: "--tls-ca", path: c.CAFile}, &file{flag: "--tls-cert", path: c.CertFile}, &file{flag: "--tls-key", path: c.KeyFile}
	k.certificates, err = rereading(func() (certificates, error) { return loadCertificates(ca, cert, key) })
	return k, err
}

func (p Password) reader(flag string) (func() string, error) {
	if p.File == "" {
		return func() string { return p.Text }, nil
	}
	source := &file{flag: flag, path: p.File}
	return rereading(func() (string, error) {
		content, err := source.read()
		if err != nil {
			return "", err
		}
		password := strings.Trim(string(content), "\r\n")
		if password == "" || strings.ContainsAny(password, "\r\n") {
			return "", fmt.Errorf("%s must have one line, with only the password", flag)
		}
		return password, nil
	})
}

func loadCertificates(ca, cert, key *file) (c certificates, err error) {
	pem := make(map[*file][]byte)
	for _, f := range []*file{key, cert, ca} {
		if f.path == "" {
			continue
		}
		pem[f], err = f.read()
		if err != nil {
			return c, err
		}
	}
	if ca.path != "" {
		c.authorities = x509.NewCertPool()
		added := c.authorities.AppendCertsFromPEM(pem[ca])
		if !added {
			return c, errors.New("--tls-ca names a file with no PEM certificate")
		}
	}
	if (cert.path == "") != (key.path == "") {
		return c, errors.New("--tls-cert and --tls-key go together")
	}
	if cert.path != "" {
		pair, err := tls.X509KeyPair(pem[cert], pem[key])
		if err != nil {
			return c, fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		c.own = []tls.Certificate{pair}
	}
	return c, nil
}

// login returns go-redis's CredentialsProvider. What a URL has comes first.
func (k credentials) login(user, password string) func() (string, string) {
	return func() (string, string) { return cmp.Or(user, k.user), cmp.Or(password, k.password()) }
}

// sentinelLogin returns an OnConnect that logs in to a Sentinel that asks for it. go-redis has only
// a fixed password for Sentinels, and one that needs none would refuse the primary's user.
func (k credentials) sentinelLogin(sentinelUser string, primary func() (string, string)) func(context.Context, *redis.Conn) error {
	return func(ctx context.Context, conn *redis.Conn) error {
		// go-redis calls this for the primary too, whose address it gives as this word.
		if strings.Contains(conn.String(), "FailoverClient") {
			return nil
		}
		user, password := sentinelUser, k.sentinelPassword()
		if password == "" {
			user, password = primary()
			user = cmp.Or(sentinelUser, user)
		}
		if password == "" {
			return nil
		}
		err := conn.Ping(ctx).Err()
		if !driver.DeniesLogin(err) {
			// Any other failure of the PING is left for the first command to report.
			return nil
		}
		return conn.AuthACL(ctx, cmp.Or(user, "default"), password).Err()
	}
}

type dialer = func(ctx context.Context, network, address string) (net.Conn, error)

// dialer returns nil where go-redis's own serves. config is nil for a URL without TLS, and options
// points to the go-redis options that it is a part of.
func (k credentials) dialer(config *tls.Config, timeout time.Duration, options any) (dialer, error) {
	if config == nil && k.certificates != nil {
		return nil, errors.New("certificates are given, but the URL does not ask for TLS: begin it with rediss")
	}
	// go-redis dials five times for each try of a command, even after a refused
	// certificate. A call's time could be up before the cause came back.
	// Its older versions have the setting only for a single server.
	dials := reflect.ValueOf(options).Elem().FieldByName("DialerRetries")
	if config != nil && dials.IsValid() && dials.IsZero() {
		dials.SetInt(1)
	}
	if k.certificates == nil {
		return nil, nil
	}
	const defaultTimeout = 5 * time.Second // as in go-redis
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		current, fresh := k.certificates(), config.Clone()
		fresh.RootCAs, fresh.Certificates = current.authorities, current.own
		return redis.NewDialer(&redis.Options{TLSConfig: fresh, DialTimeout: cmp.Or(timeout, defaultTimeout)})(ctx, network, address)
	}, nil
}
