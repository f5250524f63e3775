package prometheus_test

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/redis/go-redis/v9"
	exporter "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/redlatchotel"
	"github.com/redlatch/redlatch/redlatchtest"
)

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

// Serve lock metrics for Prometheus to scrape.
func Example() {
	server := must(redlatchtest.StartServer(0))
	defer server.Close()
	rdb := redis.NewClient(&redis.Options{Addr: server.Addr()})
	defer rdb.Close()

	registry := prometheus.NewRegistry()
	reader := must(exporter.New(exporter.WithRegisterer(registry), exporter.WithoutScopeInfo()))
	observer := must(redlatchotel.New(
		redlatchotel.WithMeterProvider(metric.NewMeterProvider(metric.WithReader(reader))),
		redlatchotel.WithNameLabel(func(name string) string {
			family, _, _ := strings.Cut(name, ":")
			return family
		}),
	))
	locks := must(redlatch.New(rdb, redlatch.WithObserver(observer)))
	defer locks.Close()
	metrics := httptest.NewServer(promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	defer metrics.Close()

	for _, name := range []string{"order:1", "order:2"} {
		hold := must(locks.Mutex(name).Lock(context.Background()))
		defer hold.Unlock() //nolint:errcheck // The example is over.
	}

	// The first call does the work, and the others find its result.
	for range 3 {
		must(locks.Once("rates:eur", time.Minute).Do(context.Background(), func(context.Context) error { return nil }))
	}

	page := must(http.Get(metrics.URL))
	defer page.Body.Close()
	for lines := bufio.NewScanner(page.Body); lines.Scan(); {
		if strings.HasPrefix(lines.Text(), "redlatch_held") || strings.HasPrefix(lines.Text(), "redlatch_acquire_duration_seconds_count") {
			fmt.Println(lines.Text())
		}
	}
	// Output:
	// redlatch_acquire_duration_seconds_count{redlatch_kind="mutex",redlatch_name="order",redlatch_outcome="ok"} 2
	// redlatch_acquire_duration_seconds_count{redlatch_kind="mutex",redlatch_name="rates",redlatch_outcome="found"} 2
	// redlatch_acquire_duration_seconds_count{redlatch_kind="mutex",redlatch_name="rates",redlatch_outcome="ok"} 1
	// redlatch_held{redlatch_kind="mutex",redlatch_name="order"} 2
	// redlatch_held{redlatch_kind="mutex",redlatch_name="rates"} 0
}
