package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/redlatch/redlatch/internal/cli"
)

func TestEachCommandHasAPageWithAllItsFlags(t *testing.T) {
	dir := t.TempDir()
	if err := write(dir); err != nil {
		t.Fatal(err)
	}
	for _, cmd := range cli.Commands().Commands() {
		page, err := os.ReadFile(filepath.Join(dir, "redlatch-"+cmd.Name()+".1"))
		if (err != nil) != cmd.Hidden {
			t.Errorf("%s: hidden is %v, and its page gives %v", cmd.Name(), cmd.Hidden, err)
		}
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if strings.Contains(string(page), "--"+flag.Name+`\`) == flag.Hidden {
				t.Errorf("%s: --%s is missing, or should be", cmd.Name(), flag.Name)
			}
		})
	}
}
