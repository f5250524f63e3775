//go:build newest

// Package release makes what goes into a release beside the command.
//
// Its go.mod also has the newest versions of what the other modules need, which these imports
// keep there. Through go.work those are the versions that are tested first, and released. To
// move them on, run here: GOWORK=off go get -tags newest -u . && GOWORK=off go mod tidy
package release

import (
	_ "github.com/alicebob/miniredis/v2"
	_ "github.com/go-co-op/gocron/v2"
	_ "github.com/redis/go-redis/extra/redisotel/v9"
	_ "github.com/redis/go-redis/v9"
	_ "github.com/rogpeppe/go-internal/testscript"
	_ "github.com/spf13/cobra"
	_ "github.com/valkey-io/valkey-go"
	_ "github.com/xhit/go-str2duration/v2"
	_ "go.opentelemetry.io/otel/sdk/metric"
	_ "golang.org/x/term"
)
