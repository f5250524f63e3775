module github.com/redlatch/redlatch

// Each version here is the lowest that works, so that adding this module upgrades as little
// as it can. go.work lifts them to the newest.
go 1.25

require (
	github.com/alicebob/miniredis/v2 v2.40.0
	github.com/redis/go-redis/v9 v9.17.0
	github.com/spf13/cobra v1.6.0
	github.com/spf13/pflag v1.0.5
	github.com/xhit/go-str2duration/v2 v2.1.0
	go.opentelemetry.io/otel v1.20.0
	go.opentelemetry.io/otel/metric v1.20.0
	go.opentelemetry.io/otel/trace v1.20.0
	golang.org/x/sys v0.1.0
	golang.org/x/term v0.1.0
)

require (
	github.com/cespare/xxhash/v2 v2.3.0 // indirect
	github.com/dgryski/go-rendezvous v0.0.0-20200823014737-9f7001d12a5f // indirect
	github.com/go-logr/logr v1.3.0 // indirect
	github.com/go-logr/stdr v1.2.2 // indirect
	github.com/inconshreveable/mousetrap v1.0.1 // indirect
	github.com/robfig/cron/v3 v3.0.1
	github.com/yuin/gopher-lua v1.1.1 // indirect
)
