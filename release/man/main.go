// Command man writes a manual page for each of redlatch's commands into a directory.
package main

import (
	"log"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"

	"github.com/redlatch/redlatch/internal/cli"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: man DIRECTORY")
	}
	if err := write(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func write(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	root := cli.Commands()
	root.DisableAutoGenTag = true
	for _, cmd := range append(root.Commands(), root) {
		asMarkdown(cmd)
	}
	return doc.GenManTree(root, &doc.GenManHeader{Section: "1", Source: "redlatch", Manual: "redlatch manual"}, dir)
}

// asMarkdown keeps the indented lines of a command's help as they are, since cobra reads it as Markdown.
func asMarkdown(cmd *cobra.Command) {
	cmd.Long = strings.NewReplacer(":\n  ", ":\n\n    ", "\n  ", "\n    ").Replace(cmd.Long)
}
