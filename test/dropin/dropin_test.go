//go:build floors

// Package dropin checks what adding redlatch does to a service's other modules. It needs the module proxy.
package dropin

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/redlatch/redlatch/internal/locktest"
)

const serviceModule = `module service

go 1.25

require (
	github.com/prometheus/client_golang v1.20.0
	github.com/redis/go-redis/v9 v9.17.0
	github.com/spf13/cobra v1.8.0
	go.opentelemetry.io/otel v1.32.0
	go.opentelemetry.io/otel/sdk v1.32.0
	go.opentelemetry.io/otel/sdk/log v0.8.0
)
`

const serviceSource = `package main

import (
	_ "github.com/prometheus/client_golang/prometheus"
	_ "github.com/redis/go-redis/v9"
	_ "github.com/spf13/cobra"
	_ "go.opentelemetry.io/otel/sdk/log"
)

func main() {}
`

const lockingSource = `package main

import (
	_ "github.com/redlatch/redlatch"
	_ "github.com/redlatch/redlatch/redlatchotel"
	_ "github.com/redlatch/redlatch/redlatchtest"
)
`

func goIn(t *testing.T, dir string, args ...string) []string {
	t.Helper()
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "GOWORK=off")
	var complaints strings.Builder
	cmd.Stderr = &complaints
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("go %v: %v\n%s", args, err, &complaints)
	}
	return strings.Split(strings.TrimSpace(string(out)), "\n")
}

func TestAddingRedlatchToAServiceUpgradesNothing(t *testing.T) {
	dir := t.TempDir()
	root, err := filepath.Abs("../..")
	locktest.Must(t, err)
	write := func(name, text string) { locktest.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600)) }
	versions := func() []string {
		goIn(t, dir, "mod", "tidy")
		return goIn(t, dir, "list", "-m", "-f", "{{.Path}} {{.Version}} {{if .Main}}{{.GoVersion}}{{end}}", "all")
	}
	write("go.mod", serviceModule)
	write("main.go", serviceSource)
	before := versions()

	write("locks.go", lockingSource)
	goIn(t, dir, "mod", "edit", "-replace", "github.com/redlatch/redlatch="+root)
	after := versions()
	goIn(t, dir, "vet", ".")
	for _, module := range before {
		if !slices.Contains(after, module) {
			t.Errorf("%s has moved", module)
		}
	}
}

func TestRootModuleListsOnlyWhatItsPackagesImport(t *testing.T) {
	var imported []string
	for _, system := range []string{"linux", "windows"} {
		t.Setenv("GOOS", system)
		imported = append(imported, goIn(t, "../..", "list", "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}", ".", "./redlatchotel", "./redlatchtest", "./cmd/redlatch")...)
	}
	listed := 0
	for _, line := range goIn(t, "../..", "mod", "edit", "-print") {
		if words := strings.Fields(line); strings.HasPrefix(line, "\t") && len(words) > 1 {
			if listed++; !slices.Contains(imported, words[0]) {
				t.Errorf("go.mod lists %s", words[0])
			}
		}
	}
	if listed == 0 {
		t.Error("go.mod lists nothing")
	}
}
