package redis

import (
	"embed"
	"io/fs"
	"regexp"
	"strings"

	"github.com/redlatch/redlatch/internal/batch"
)

//go:embed lua/*.lua
var sources embed.FS

var (
	includeLine = regexp.MustCompile(`--\[\[ include (.*) \]\]`)

	lockScript    = batch.NewScript(assemble(sources, "main.lua"))
	latchScript   = batch.NewScript(assemble(sources, "latch.lua"))
	mailScript    = batch.NewScript(assemble(sources, "mail.lua"))
	historyScript = batch.NewScript(assemble(sources, "history.lua"))

	loneAcquireScript = batch.NewScript(assemble(sources, "lone-acquire.lua"))
	loneReleaseScript = batch.NewScript(assemble(sources, "lone-release.lua"))
)

// assemble returns a Lua file with its includes.
func assemble(sources fs.FS, name string) string {
	source, err := fs.ReadFile(sources, "lua/"+name)
	if err != nil {
		panic(err) // The files are compiled in.
	}
	return includeLine.ReplaceAllStringFunc(string(source), func(line string) string {
		var parts []string
		for _, name := range strings.Fields(includeLine.FindStringSubmatch(line)[1]) {
			parts = append(parts, assemble(sources, name))
		}
		return strings.Join(parts, "\n")
	})
}
