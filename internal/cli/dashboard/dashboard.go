// Package dashboard serves a live, read-only view of the locks: web pages and metrics.
package dashboard

import (
	"context"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"io/fs"
	"net"
	"net/http"
	"net/netip"
	"path"
	"strings"
	"time"

	"github.com/redlatch/redlatch"
)

//go:embed assets
var assets embed.FS

// slashScript is in the list's page itself, since it is needed just when no other file can be found.
//
//go:embed assets/slash.js
var slashScript string

// Config says what is shown.
type Config struct {
	Locks   *redlatch.Client
	Server  string // names it to the viewer
	Prefix  string
	Pattern string
	// Quorum is true if the locks are a quorum's, whose waiters leave no trace.
	Quorum bool
	// Interval is the least pause between two reads of the same thing from Redis.
	Interval time.Duration
	// Explain adds to an error what is known of its cause.
	Explain func(error) error
	// Grace returns the longest grace period of any primary.
	Grace func(context.Context) (time.Duration, error)
	// Loopback is true if only this host can connect.
	Loopback bool
}

type dashboard struct {
	Config
	scans   *shared[*scan]
	details *sharedByName[detail]
}

// New returns the handler for all paths. It reads from Redis only when it is asked for something.
func New(config Config) http.Handler {
	d := &dashboard{Config: config}
	d.scans = newShared(config.Interval, func() (*scan, error) { return scanLocks(context.Background(), config) })
	d.details = newSharedByName(config.Interval, func(name string) (detail, error) { return readDetail(context.Background(), config, name) })

	static, _ := fs.Sub(assets, "assets") // The name is valid.
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", d.serveList)
	mux.HandleFunc("GET /lock", d.serveLock)
	mux.HandleFunc("GET /metrics", d.serveMetrics)
	for _, name := range []string{"/live.js", "/patch.js", "/place.js", "/style.css", "/icon.svg"} {
		mux.Handle("GET "+name, http.FileServerFS(static))
	}
	sum := sha256.Sum256([]byte(slashScript))
	policy := "default-src 'none'; script-src 'self' 'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) +
		"'; style-src 'self'; img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'"
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if config.Loopback && !isLocalName(r.Host) {
			http.Error(w, "This server listens on loopback, and answers only to localhost or an IP address. A proxy must send one as the Host.", http.StatusForbidden)
			return
		}
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		// A proxy that strips a prefix may leave two slashes or none. The mux would answer that
		// with a redirect to a path without the prefix.
		r = r.Clone(r.Context())
		r.URL.Path, r.URL.RawPath = path.Clean("/"+r.URL.Path), ""
		mux.ServeHTTP(w, r)
	})
}

// isLocalName refuses other names, by which a web site could point itself at loopback and read the page.
func isLocalName(host string) bool {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	_, err := netip.ParseAddr(strings.Trim(host, "[]"))
	return err == nil || strings.EqualFold(host, "localhost")
}
