package supervise

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// dieWithParent covers a keeper that is killed together with the supervisor.
func dieWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }

// executable works even if the file was replaced while we waited for a lock.
func executable() (string, error) { return "/proc/self/exe", nil }

// adoptOrphans makes this process the parent of each descendant whose own parent ends.
func adoptOrphans() {
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) // Go needs a kernel that has it.
}

// setProcessName sets what ps and pkill go by, which would be "exe".
func setProcessName(name string) {
	_ = os.WriteFile("/proc/self/comm", []byte(name), 0) // Without it, a nested job gets each TERM twice.
}

func ignoredSignals() map[syscall.Signal]bool {
	ignored := make(map[syscall.Signal]bool)
	for _, text := range statusField("self", "SigIgn") {
		mask, _ := strconv.ParseUint(text, 16, 64)
		for sig := syscall.Signal(1); mask != 0; sig, mask = sig+1, mask>>1 {
			ignored[sig] = mask&1 == 1
		}
	}
	return ignored
}

// A stat is what /proc/PID/stat says. Its ids are those of the PID namespace that /proc was mounted in.
type stat struct {
	id, name, parent, session string
	group                     int
}

func readStat(id string) (s stat, ok bool) {
	content, err := os.ReadFile("/proc/" + id + "/stat")
	// The name is the process's own choice, and may have spaces and parentheses.
	text := string(content)
	opening, closing := strings.IndexByte(text, '('), strings.LastIndexByte(text, ')')
	if err != nil || opening < 1 || closing < opening {
		return s, false
	}
	s.id, s.name = text[:opening-1], text[opening+1:closing]
	var state string
	_, err = fmt.Sscan(text[closing+1:], &state, &s.parent, &s.group, &s.session)
	return s, err == nil
}

// statusField returns the words of a line of /proc/PID/status, or none if the process has ended.
func statusField(id, field string) []string {
	content, _ := os.ReadFile("/proc/" + id + "/status")
	_, rest, _ := strings.Cut(string(content), "\n"+field+":")
	line, _, _ := strings.Cut(rest, "\n")
	return strings.Fields(line)
}

// descendants lists the processes below this one, parents first. It leaves out those for which
// skip is true, with all below them. skip may be nil. It can miss a process that starts or changes
// its parent meanwhile.
func descendants(skip func(process) bool) []process {
	self, _ := readStat("self")
	depth := len(statusField("self", "NSpid")) - 1
	childrenOf := listedChildren
	if _, err := os.Stat("/proc/thread-self/children"); err != nil {
		childrenOf = scannedChildren()
	}
	var found []process
	seen := make(map[string]bool)
	for queue := childrenOf(self.id); len(queue) > 0; queue = queue[1:] {
		s, ok := readStat(queue[0])
		p := s.local(depth)
		p.ownSession = s.session != self.session
		if ok && !seen[s.id] && p.pid > 1 && (skip == nil || !skip(p)) {
			seen[s.id] = true
			found, queue = append(found, p), append(queue, childrenOf(s.id)...)
		}
	}
	return found
}

// listedChildren takes no longer on a host with many other processes, which matters when the lease is short.
func listedChildren(id string) (children []string) {
	threads, _ := os.ReadDir("/proc/" + id + "/task") // These fail once the process has ended.
	for _, thread := range threads {
		list, _ := os.ReadFile("/proc/" + id + "/task/" + thread.Name() + "/children")
		children = append(children, strings.Fields(string(list))...)
	}
	return children
}

// scannedChildren reads every process, for a kernel that is built without the lists of children.
func scannedChildren() func(id string) []string {
	entries, _ := os.ReadDir("/proc")
	children := make(map[string][]string)
	for _, entry := range entries {
		if s, ok := readStat(entry.Name()); ok && s.id == entry.Name() {
			children[s.parent] = append(children[s.parent], s.id)
		}
	}
	return func(id string) []string { return children[id] }
}

// local returns the process with the ids that a signal from this one needs. They differ if this
// process is depth PID namespaces below that of /proc, as after "unshare --pid".
func (s stat) local(depth int) process {
	p := process{group: s.group, name: s.name}
	p.pid, _ = strconv.Atoi(s.id)
	if depth > 0 {
		at := func(ids []string) (id int) {
			if depth < len(ids) {
				id, _ = strconv.Atoi(ids[depth])
			}
			return id
		}
		p.pid, p.group = at(statusField(s.id, "NSpid")), at(statusField(s.id, "NSpgid"))
	}
	return p
}
