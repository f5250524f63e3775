// Package docs checks the code and the links in the manual.
package docs

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/redlatch/redlatch/internal/locktest"
)

var (
	goBlock = regexp.MustCompile("(?ms)^```go\n(.*?)^```$")
	link    = regexp.MustCompile(`\]\(([^):#]+)(?:#[^)]*)?\)`)

	imports = []string{
		"context", "crypto/tls", "database/sql", "errors", "fmt", "log", "log/slog", "net/http", "os", "sync", "testing", "time",
		"github.com/redis/go-redis/v9",
		"github.com/redlatch/redlatch",
		"github.com/redlatch/redlatch/redlatchotel",
		"github.com/redlatch/redlatch/redlatchtest",
	}
)

const frame = `
func ship(context.Context) error { return nil }

func _(ctx context.Context, t *testing.T, locks *redlatch.Client, rdb *redis.Client) error {
	{
%s
	}
	return nil
}
`

// pages returns the text of each page, by its absolute path.
func pages(t *testing.T) map[string]string {
	root, err := filepath.Abs("../..")
	locktest.Must(t, err)
	texts := make(map[string]string)
	for _, pattern := range []string{"*.md", "docs/*.md"} {
		names, err := filepath.Glob(filepath.Join(root, pattern))
		locktest.Must(t, err)
		for _, name := range names {
			text, err := os.ReadFile(name)
			locktest.Must(t, err)
			texts[name] = string(text)
		}
	}
	return texts
}

// program makes a file of a block, whose errors point at the page.
func program(block, position string) string {
	code := "//line " + position + "\n" + block
	if strings.HasPrefix(block, "package ") {
		return code
	}
	code = fmt.Sprintf(frame, code)
	head := "package block\n"
	for _, p := range imports {
		if regexp.MustCompile(`\b` + path.Base(strings.Replace(p, "go-redis/v9", "redis", 1)) + `\.[A-Z]`).MatchString(code) {
			head += fmt.Sprintf("import %q\n", p)
		}
	}
	return head + code
}

func TestGoBlocksCompile(t *testing.T) {
	// An overlay puts each block in the module as a package, and nothing in the tree.
	dir, replace := t.TempDir(), make(map[string]string)
	overlay := filepath.Join(dir, "overlay.json")
	args := []string{"build", "-overlay", overlay}
	for page, text := range pages(t) {
		for _, at := range goBlock.FindAllStringSubmatchIndex(text, -1) {
			name := fmt.Sprint("block", len(replace))
			position := fmt.Sprint(page, ":", strings.Count(text[:at[2]], "\n")+1)
			source := filepath.Join(dir, name+".go")
			locktest.Must(t, os.WriteFile(source, []byte(program(text[at[2]:at[3]], position)), 0o600))
			replace[filepath.Join(name, "block.go")] = source
			args = append(args, "./"+name)
		}
	}
	if len(replace) < 10 {
		t.Fatalf("found only %d blocks", len(replace))
	}
	encoded, err := json.Marshal(map[string]any{"Replace": replace})
	locktest.Must(t, err)
	locktest.Must(t, os.WriteFile(overlay, encoded, 0o600))
	if out, err := exec.Command("go", args...).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	for page, text := range pages(t) {
		for _, m := range link.FindAllStringSubmatch(goBlock.ReplaceAllString(text, ""), -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(page), m[1])); err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
	}
}
