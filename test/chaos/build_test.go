//go:build chaos && linux

package chaos

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/redlatch/redlatch/internal/mutate"
)

const root = "../.."

// buildWorker builds the worker on the library as it is, but for the patches.
func buildWorker(t *testing.T, patches ...mutate.Patch) string {
	t.Helper()
	return build(t, "..", "./chaos/worker", "chaos", mutate.Overlay(t, root, patches...))
}

// buildReleasedWorker builds today's worker on the library as it was at a commit. Files that
// need more than that has leave themselves out by the tag released, or release_<commit>.
func buildReleasedWorker(t *testing.T, commit string) string {
	t.Helper()
	tree := t.TempDir()
	archive := filepath.Join(tree, "tree.tar")
	run(t, root, "git", "archive", "--output", archive, commit)
	run(t, tree, "tar", "-xf", archive)
	suite := filepath.Join(tree, "test", "chaos")
	must(t, os.RemoveAll(suite))
	must(t, os.CopyFS(suite, os.DirFS(".")))
	// Without -trimpath the build cache would not know the tree again in a new directory.
	return build(t, tree, "./test/chaos/worker", "chaos,released,release_"+commit, "-trimpath")
}

func build(t *testing.T, dir, worker, tags string, flags ...string) string {
	t.Helper()
	binary := filepath.Join(t.TempDir(), "worker")
	args := []string{"build", "-tags", tags, "-buildvcs=false", "-race=" + strconv.FormatBool(*raceWorkers), "-o", binary}
	run(t, dir, "go", slices.Concat(args, flags, []string{worker})...)
	return binary
}

func run(t *testing.T, dir, program string, args ...string) {
	t.Helper()
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %v\n%s", cmd, err, out)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
