// Package mutate lets tests build the library with a line broken, to show that they notice.
package mutate

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// A Patch replaces one piece of one file, whose path is from the module's root.
type Patch struct{ File, Piece, Replacement string }

// Overlay returns a flag for the go command that applies patches, each to another file.
// root is the module's directory.
func Overlay(t testing.TB, root string, patches ...Patch) string {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir, replace := t.TempDir(), make(map[string]string)
	for i, p := range patches {
		path, err := filepath.Abs(filepath.Join(root, p.File))
		must(err)
		source, err := os.ReadFile(path)
		must(err)
		if n := strings.Count(string(source), p.Piece); n != 1 {
			t.Fatalf("the patch no longer applies: %s has %q %d times", p.File, p.Piece, n)
		}
		replace[path] = filepath.Join(dir, strconv.Itoa(i)+filepath.Base(path))
		must(os.WriteFile(replace[path], []byte(strings.Replace(string(source), p.Piece, p.Replacement, 1)), 0o600))
	}
	text, err := json.Marshal(map[string]any{"Replace": replace})
	must(err)
	config := filepath.Join(dir, "overlay.json")
	must(os.WriteFile(config, text, 0o600))
	return "-overlay=" + config
}
