package redis

import (
	"regexp"
	"testing"
)

// Redis's Lua casts %d to C's long, which has 32 bits on some builds.
func TestScriptsFormatNoNumberAsACInteger(t *testing.T) {
	format := regexp.MustCompile(`format\('[^']*%\d*[dix]`)
	for _, name := range []string{"main.lua", "latch.lua", "mail.lua", "lone-acquire.lua", "lone-release.lua"} {
		if found := format.FindString(assemble(sources, name)); found != "" {
			t.Errorf("%s has %s", name, found)
		}
	}
}
