package supervise

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
)

func TestAChildIsFoundInBothWaysWhateverItsName(t *testing.T) {
	const name = "a) S 1 (b"
	program := filepath.Join(t.TempDir(), name)
	if err := os.Symlink("/bin/sh", program); err != nil {
		t.Fatal(err)
	}
	child := exec.Command(program, "-c", "echo; read line")
	input, _ := child.StdinPipe()
	output, _ := child.StdoutPipe()
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	defer child.Wait() //nolint:errcheck // It fails at the end of its input.
	defer input.Close()
	if _, err := output.Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}

	if got := descendants(nil); len(got) != 1 || got[0].pid != child.Process.Pid || got[0].name != name {
		t.Errorf("the descendants are %+v, want only %d", got, child.Process.Pid)
	}
	if got := scannedChildren()(strconv.Itoa(os.Getpid())); !slices.Equal(got, []string{strconv.Itoa(child.Process.Pid)}) {
		t.Errorf("a scan finds %v, want only %d", got, child.Process.Pid)
	}
}
