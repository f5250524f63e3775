// Command redlatch runs commands under distributed locks on Redis or Valkey,
// and shows and breaks those locks. See "redlatch help".
package main

import (
	"os"

	"github.com/redlatch/redlatch/internal/cli"
)

func main() {
	os.Exit(cli.Main())
}
