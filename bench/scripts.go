package main

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
)

var includeLine = regexp.MustCompile(`--\[\[ include (.*) \]\]`)

// loneScripts returns the library's scripts that take and free an uncontended mutex, by verb.
func loneScripts() ([2]string, error) {
	take, takeErr := readScript("lone-acquire.lua")
	free, freeErr := readScript("lone-release.lua")
	return [2]string{acquire: take, release: free}, errors.Join(takeErr, freeErr)
}

// readScript returns a Lua file with its includes. The library does not export its scripts, and
// embed cannot reach another module, so it reads the source tree from which this program was built.
func readScript(name string) (string, error) {
	_, thisFile, _, _ := runtime.Caller(0)
	source, err := os.ReadFile(filepath.Join(filepath.Dir(thisFile), "../internal/store/redis/lua", name))
	script := includeLine.ReplaceAllStringFunc(string(source), func(line string) string {
		var parts []string
		for _, included := range strings.Fields(includeLine.FindStringSubmatch(line)[1]) {
			part, partErr := readScript(included)
			parts, err = append(parts, part), errors.Join(err, partErr)
		}
		return strings.Join(parts, "\n")
	})
	return script, err
}
