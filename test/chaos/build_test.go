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

// A patch replaces one piece of one of the library's files.
type patch struct{ file, piece, replacement string }

// overlay returns a build flag that applies patches, each to another file.
func overlay(t *testing.T, patches ...patch) string {
	t.Helper()
	dir, replace := t.TempDir(), make(map[string]string)
	for _, p := range patches {
		path, err := filepath.Abs(filepath.Join("..", "..", p.file))
		must(t, err)
		source, err := os.ReadFile(path)
		must(t, err)
		if n := strings.Count(string(source), p.piece); n != 1 {
			t.Fatalf("the patch no longer applies: %s has %q %d times", p.file, p.piece, n)
		}
		replace[path] = filepath.Join(dir, filepath.Base(path))
		must(t, os.WriteFile(replace[path], []byte(strings.Replace(string(source), p.piece, p.replacement, 1)), 0o600))
	}
	text, err := json.Marshal(map[string]any{"Replace": replace})
	must(t, err)
	config := filepath.Join(dir, "overlay.json")
	must(t, os.WriteFile(config, text, 0o600))
	return "-overlay=" + config
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
