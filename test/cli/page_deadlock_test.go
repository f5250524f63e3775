//go:build unix && tools

package cli_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/redlatch/redlatch/internal/testbed"
)

// nest starts a job of runs inside each other. The last begins once the file "go" is there, and the others hold their locks by then.
func (u *user) nest(runs ...string) *process {
	u.t.Helper()
	var args []string
	for _, run := range runs[:len(runs)-1] {
		args = append(args, strings.Fields("redlatch run "+run+" --")...)
	}
	p := u.start(append(args[1:], "sh", "-c", `echo inside; until [ -e go ] || [ ! -d "$PWD" ]; do sleep 0.05; done; exec redlatch run `+runs[len(runs)-1]+" -- true")...)
	p.stdout.await("inside")
	return p
}

// marked is an expression for whether just these locks have a verdict in the list.
func marked(verdict string, names ...string) string {
	return `$$(".lock:has(.verdict)").map(e => e.innerText).sort().join() == ` + literal(strings.Join(names, " "+verdict+",")+" "+verdict)
}

func findsADeadlockOfRunsAtAnyDepth(t *testing.T, p *tab) {
	u, _, locks := onRedis(t)
	take(t, locks.RWMutex("doc").Reader())
	first := u.nest("-s doc", "aside", "--once-per 1h job")
	second := u.nest("job", "-x doc")
	// This cycle goes through a semaphore, whose other holder will give back a permit.
	permit := take(t, locks.Semaphore("pool", 2))
	u.nest("--limit 2 pool", "lane")
	u.nest("lane", "--limit 2 pool")
	url := u.servePage()
	p.open(url)
	p.until(`text.includes("5 held")`)
	u.touch("go")

	p.until(`text.includes("4 waiting") && ` + marked("deadlock", "doc", "job"))
	p.has(`/^Deadlock: doc, job\./i.test($(".cycle").innerText) && row("doc").innerText.includes("waits for job")`)
	p.open(url + "lock?name=job")
	p.until(`$(".cycle.bad") && /nested run.*waits for doc deadlock;.*nested run.*waits for job deadlock$/.test(texts(".step").join(";"))`)

	// The waits around the semaphore are no deadlock, even once they are old enough to count.
	for _, name := range []string{"lane", "pool"} {
		p.open(url + "lock?name=" + name)
		p.until(`!/^[01]s$/.test($("#queue .age").innerText) && text.includes("waits for lane")`)
		p.has(`!$(".verdict")`)
	}
	must(t, permit.Unlock())

	p.open(url)
	first.signal(syscall.SIGTERM)
	second.signal(syscall.SIGTERM)
	p.until(`text.includes("1 held") && !/deadlock/i.test(text)`)
}

func findsDeadlocksOnACluster(t *testing.T, p *tab) {
	cluster := testbed.StartCluster(t, 0)
	u := newUser(t, "redis+cluster://"+cluster.Addrs[0])
	// These three names are on three shards.
	u.nest("a", "b")
	u.nest("b", "c")
	u.nest("c", "a")
	u.touch("go")
	url := u.servePage()
	p.open(url)
	p.until(`/3 held\s+3 waiting/.test(text) && ` + marked("deadlock", "a", "b", "c"))
	p.open(url + "lock?name=b")
	p.until(`texts(".step a") == "c,a,b"`)
}

func suspectsARingOfProcesses(t *testing.T, p *tab) {
	u, server, _ := onRedis(t)
	const size = 14
	rdb := server.Client()
	var names []string
	for i := range size {
		names = append(names, fmt.Sprintf("ring:%02d", i))
	}
	var waits []func()
	for i, name := range names {
		process := asProcess(t, rdb, "web", i+1)
		take(t, process.Mutex(name))
		waits = append(waits, func() { queueFor(t, process.Mutex(names[(i+1)%size])) })
	}
	// This one only waits behind the ring.
	behind := asProcess(t, rdb, "cron", 1)
	take(t, behind.Mutex("behind"))
	queueFor(t, behind.Mutex(names[0]))
	queueFor(t, asProcess(t, rdb, "cron", 2).Mutex("behind"))
	for _, wait := range waits {
		wait()
	}

	url := u.servePage()
	p.open(url)
	p.until(`text.includes("16 waiting") && ` + marked("possible deadlock", names...))
	p.has(`/^Possible deadlock: ring:00, ring:01.*and 2 more[^]*unrelated goroutines/i.test($(".cycle").innerText) && !$(".bad:not([hidden])")`)
	p.filter("deadlock", names...)
	p.open(url + "lock?name=ring:00")
	p.until(`$(".cycle.warn") && texts(".step a") == ` + literal(strings.Join(append(names[1:], names[0]), ",")))
}
