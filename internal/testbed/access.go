package testbed

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// StartUnix starts a server that listens only on a Unix socket.
func StartUnix(t TB, args ...string) *Server {
	t.Helper()
	s := newServer(t)
	// TempDir has the test's name in it, which can be too long for a socket.
	dir, err := os.MkdirTemp("", "redlatch")
	must(t, "make the socket's directory", err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	s.Addr = filepath.Join(dir, "redis.sock")
	s.options = redis.Options{Network: "unix", Addr: s.Addr}
	s.args = append(append(s.args, "--port", "0", "--unixsocket", s.Addr), args...)
	s.launch()
	s.Mark("")
	return s
}

// StartACL starts a server whose default user is off. Client and URL log in as
// user, who has only what rules grant, such as "~app:*", "&*" or "+@all -eval".
// A user starts without channels on every server version.
func StartACL(t TB, user, password string, rules ...string) *Server {
	t.Helper()
	s := newServer(t)
	s.options.Username, s.options.Password = "testbed-admin", rand.Text()
	s.args = append(s.args,
		"--user", "default", "off",
		"--user", s.options.Username, "on", ">"+s.options.Password, "~*", "&*", "+@all",
		"--user", user, "on", ">"+password, "resetchannels")
	s.args = append(s.args, strings.Fields(strings.Join(rules, " "))...)
	s.launch()
	s.Mark("")
	s.options.Username, s.options.Password = user, password
	return s
}

// A TLSServer is a Server that speaks only TLS. Its Client trusts the CA.
type TLSServer struct {
	*Server

	// PEM files. The certificate is for 127.0.0.1 and localhost, and serves as
	// a client's too.
	CAFile, CertFile, KeyFile string
}

// StartTLS starts a server with a certificate from a new CA. It asks clients
// for theirs only if args has "--tls-auth-clients", "yes".
func StartTLS(t TB, args ...string) *TLSServer {
	t.Helper()
	s := &TLSServer{Server: newServer(t)}
	ca := issue(t, &x509.Certificate{
		Subject:               pkix.Name{CommonName: "testbed CA"},
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign,
	}, nil)
	cert := issue(t, &x509.Certificate{
		Subject:     pkix.Name{CommonName: "localhost"},
		DNSNames:    []string{"localhost"},
		IPAddresses: []net.IP{net.ParseIP(loopback)},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}, &ca)
	key, err := x509.MarshalPKCS8PrivateKey(cert.PrivateKey)
	must(t, "encode a key", err)
	s.CAFile = s.writeFile("ca.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: ca.Leaf.Raw}))
	s.CertFile = s.writeFile("cert.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Leaf.Raw}))
	s.KeyFile = s.writeFile("key.pem", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))

	roots := x509.NewCertPool()
	roots.AddCert(ca.Leaf)
	s.options.TLSConfig = &tls.Config{RootCAs: roots, ServerName: loopback, Certificates: []tls.Certificate{cert}}
	s.args = append(s.args, "--port", "0", "--tls-port", strconv.Itoa(s.port), "--tls-auth-clients", "no",
		"--tls-ca-cert-file", s.CAFile, "--tls-cert-file", s.CertFile, "--tls-key-file", s.KeyFile)
	s.args = append(s.args, args...)
	s.launch()
	s.Mark("")
	return s
}

// issue makes a certificate with a new key. A nil issuer makes it self-signed.
func issue(t TB, template *x509.Certificate, issuer *tls.Certificate) tls.Certificate {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, "generate a key", err)
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	must(t, "sign a certificate", err)
	leaf, err := x509.ParseCertificate(der)
	must(t, "parse a certificate", err)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}
}
