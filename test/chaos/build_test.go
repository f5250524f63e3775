//go:build chaos && linux

package chaos

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func buildWorker(t *testing.T, flags ...string) string {
	t.Helper()
	binary := filepath.Join(t.TempDir(), "worker")
	args := []string{"build", "-tags", "chaos", "-buildvcs=false", "-race=" + strconv.FormatBool(*raceWorkers), "-o", binary}
	if out, err := exec.Command("go", slices.Concat(args, flags, []string{"./worker"})...).CombinedOutput(); err != nil {
		t.Fatalf("building the worker: %v\n%s", err, out)
	}
	return binary
}

// overlay returns a build flag that replaces one piece of one of the library's files.
func overlay(t *testing.T, file, piece, replacement string) string {
	t.Helper()
	path, err := filepath.Abs(filepath.Join("..", "..", file))
	must(t, err)
	source, err := os.ReadFile(path)
	must(t, err)
	if n := strings.Count(string(source), piece); n != 1 {
		t.Fatalf("the patch no longer applies: %s has %q %d times", file, piece, n)
	}
	dir := t.TempDir()
	patched, config := filepath.Join(dir, "patched.go"), filepath.Join(dir, "overlay.json")
	must(t, os.WriteFile(patched, []byte(strings.Replace(string(source), piece, replacement, 1)), 0o600))
	text, err := json.Marshal(map[string]any{"Replace": map[string]string{path: patched}})
	must(t, err)
	must(t, os.WriteFile(config, text, 0o600))
	return "-overlay=" + config
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
