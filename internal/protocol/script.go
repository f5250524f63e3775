package protocol

import (
	"embed"
	"regexp"
	"strings"

	"github.com/redlatch/redlatch/internal/transport"
)

//go:embed lua/*.lua
var sources embed.FS

var (
	includeLine = regexp.MustCompile(`--\[\[ include (.*) \]\]`)
	commentLine = regexp.MustCompile(`(?m)^ *--.*\n`)

	lockScript  = transport.NewScript(assemble("main.lua"))
	latchScript = transport.NewScript(assemble("latch.lua"))
)

// assemble returns a Lua file with its includes and without its comment lines.
func assemble(name string) string {
	source, err := sources.ReadFile("lua/" + name)
	if err != nil {
		panic(err) // the files are compiled in
	}
	whole := includeLine.ReplaceAllStringFunc(string(source), func(line string) string {
		var parts []string
		for _, name := range strings.Fields(includeLine.FindStringSubmatch(line)[1]) {
			parts = append(parts, assemble(name))
		}
		return strings.Join(parts, "\n")
	})
	return commentLine.ReplaceAllString(whole, "")
}
