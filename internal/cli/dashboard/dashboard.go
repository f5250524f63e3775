// Package dashboard serves a live, read-only view of the locks: web pages and metrics.
package dashboard

import (
	"context"
	"embed"
	"io/fs"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/redlatch/redlatch"
)

//go:embed assets
var assets embed.FS

// Config says what is shown.
type Config struct {
	Locks   *redlatch.Client
	Server  string // names it to the viewer
	Pattern string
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
	d.details = newSharedByName(config.Interval, func(name string) (detail, error) { return readDetail(context.Background(), config.Locks, name) })

	static, _ := fs.Sub(assets, "assets") // The name is valid.
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", d.serveList)
	mux.HandleFunc("GET /lock", d.serveLock)
	mux.HandleFunc("GET /metrics", d.serveMetrics)
	for _, name := range []string{"/live.js", "/style.css", "/icon.svg"} {
		mux.Handle("GET "+name, http.FileServerFS(static))
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if config.Loopback && !isLocalName(r.Host) {
			http.Error(w, "This server listens on loopback, and answers only to localhost or an IP address. A proxy must send one as the Host.", http.StatusForbidden)
			return
		}
		w.Header().Set("Content-Security-Policy", "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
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
