package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/cli/connect"
	"github.com/redlatch/redlatch/internal/cli/text"
	"github.com/redlatch/redlatch/internal/driver"
	redisstore "github.com/redlatch/redlatch/internal/store/redis"
)

// A trial uses one kind of lock or one option, which shows up whatever its scripts are refused.
type trial struct {
	what string
	// keys is the ACL pattern that it needs beside the prefix's own, with P for the prefix.
	keys string
	// notOnQuorum is true for what a quorum does not offer.
	notOnQuorum bool
	run         func(t *trialRun) error
}

// A trialRun is a trial under way, on a name of its own.
type trialRun struct {
	ctx   context.Context
	locks *redlatch.Client
	name  string
	lease time.Duration
}

var trials = []trial{
	{what: "a mutex", run: func(t *trialRun) error { return t.cycle(t.locks.Mutex(t.name), redlatch.Label("doctor")) }},
	{what: "a fixed lease", run: func(t *trialRun) error { return t.cycle(t.locks.Mutex(t.name), redlatch.Lease(t.lease)) }},
	{what: "a writer", keys: "~{P*", run: func(t *trialRun) error { return t.cycle(t.locks.RWMutex(t.name).Writer()) }},
	{what: "a reader", keys: "~{P*", run: func(t *trialRun) error { return t.cycle(t.locks.RWMutex(t.name).Reader()) }},
	{what: "an upgrade", keys: "~{P*", run: (*trialRun).upgrade},
	{what: "a semaphore", notOnQuorum: true, run: func(t *trialRun) error { return t.cycle(t.locks.Semaphore(t.name, 2)) }},
	{what: "a fencing token", keys: tokenKeys, run: func(t *trialRun) error { return t.cycle(t.locks.Mutex(t.name), redlatch.Fenced()) }},
	{what: "an election", keys: tokenKeys, run: (*trialRun).elect},
	{what: "a fair lock", keys: "~redisson_lock_queue:{P*", notOnQuorum: true, run: func(t *trialRun) error { return t.cycle(t.locks.Mutex(t.name), redlatch.Fair()) }},
	{what: "a minimum hold", run: func(t *trialRun) error { return t.cycle(t.locks.Mutex(t.name), redlatch.MinHold(time.Second)) }},
	{what: "a wait", run: (*trialRun).wait},
	{what: "a ticket", run: (*trialRun).ticket},
	{what: "running once", notOnQuorum: true, run: (*trialRun).once},
	{what: "a latch", notOnQuorum: true, run: (*trialRun).latch},
	{what: "reading the history", run: func(t *trialRun) error { _, err := t.locks.History(t.ctx, t.name); return err }},
}

const tokenKeys = "~redisson_lock_token:{P*"

// tryLocks returns a finding for each cure that some trials need.
func tryLocks(ctx context.Context, conn *connect.Conn, prefix string, lease time.Duration) []Finding {
	var findings, untried []Finding
	var failed [][]string // for each finding
	for i, tr := range trials {
		if tr.notOnQuorum && len(conn.Targets) > 1 {
			continue
		}
		t := &trialRun{ctx, conn.Locks, probeName(), lease}
		err := tr.run(t)
		if err == nil {
			cleanUp(ctx, conn, prefix+t.name)
			continue
		}
		if text.SaysDataWasLost(err) {
			// This passes by itself, and says nothing about whether locks will work then.
			cleanUp(ctx, conn, prefix+t.name)
			untried = []Finding{found(Warning, "Run doctor again when the wait is over.", "not every kind could be tried: %s", text.Cause(err)).about("", "locking")}
			break
		}
		fix := lockingFix(err, strings.ReplaceAll(cmp.Or(tr.keys, "~P*"), "P", prefix))
		if i == 0 { // Nothing else can work, and each would take as long to fail.
			return []Finding{found(Danger, fix, "%s", text.Cause(err)).about("", "locking")}
		}
		at := slices.IndexFunc(findings, func(f Finding) bool { return f.Fix == fix })
		if at < 0 {
			at, findings, failed = len(findings), append(findings, found(Danger, fix, "%s", text.Cause(err))), append(failed, nil)
		}
		failed[at] = append(failed[at], tr.what)
	}
	for i, f := range findings {
		findings[i] = found(Danger, f.Fix, "%s failed: %s", strings.Join(failed[i], ", "), f.Detail).about("", "locking")
	}
	findings = append(findings, untried...)
	if findings == nil {
		return []Finding{fine("each kind of lock and each option has worked").about("", "locking")}
	}
	return findings
}

// cleanUp deletes what a trial leaves to expire. A user who may not do that can wait.
func cleanUp(ctx context.Context, conn *connect.Conn, key string) {
	for _, target := range conn.Targets {
		pipe := target.Redis.Pipeline()
		for _, key := range redisstore.Leftovers(key) {
			pipe.Del(ctx, key)
		}
		_, _ = pipe.Exec(ctx)
	}
}

// cycle takes a lock, re-enters it, renews it, looks at it and gives it back.
func (t *trialRun) cycle(lock redlatch.Locker, opts ...redlatch.Option) error {
	hold, err := lock.TryLock(t.ctx, opts...)
	if err != nil {
		return err
	}
	inner, err := lock.TryLock(hold.Context())
	if err == nil {
		err = inner.Unlock()
	}
	_, inspectErr := t.locks.Inspect(t.ctx, t.name)
	return cmp.Or(err, inspectErr, hold.Extend(t.ctx, t.lease), hold.Unlock())
}

func nothing(context.Context) error { return nil }

func (t *trialRun) upgrade() error {
	rw := t.locks.RWMutex(t.name)
	return rw.Upgradeable().Do(t.ctx, func(ctx context.Context) error { return rw.Writer().Do(ctx, nothing, redlatch.Wait(0)) }, redlatch.Wait(0))
}

func (t *trialRun) elect() error {
	term, err := t.locks.Election(t.name, redlatch.Wait(0)).Campaign(t.ctx, "doctor")
	return cmp.Or(err, term.Resign())
}

// wait has a caller join the queue, and be passed the lock.
func (t *trialRun) wait() error {
	lock := t.locks.Mutex(t.name)
	hold, err := lock.TryLock(t.ctx)
	if err != nil {
		return err
	}
	time.AfterFunc(150*time.Millisecond, func() { _ = hold.Unlock() }) // A failure shows as a wait that runs out.
	return lock.Do(t.ctx, nothing, redlatch.Wait(callTimeout))
}

func (t *trialRun) ticket() error {
	hold, err := t.locks.Mutex(t.name).TryLock(t.ctx)
	if err != nil {
		return err
	}
	ticket, err := hold.Transfer(t.ctx)
	if err != nil {
		_ = hold.Unlock() // or else it expires
		return err
	}
	return cmp.Or(t.locks.RenewTicket(t.ctx, ticket), t.locks.ReleaseTicket(t.ctx, ticket))
}

func (t *trialRun) once() error {
	_, err := t.locks.Once(t.name, time.Second, redlatch.Wait(0)).Do(t.ctx, nothing)
	return err
}

// latch only looks, since a count that could be set but not counted down would stay for ever.
func (t *trialRun) latch() error {
	_, err := t.locks.Latch(t.name).Count(t.ctx)
	return err
}

// lockingFix gives the cure for a trial's error. keys is the ACL pattern that the trial needs.
func lockingFix(err error, keys string) string {
	says := func(phrase string) bool { return strings.Contains(err.Error(), phrase) }
	switch {
	case errors.Is(err, redlatch.ErrNotReplicated):
		return "Mend replication, or lower --replicas."
	case driver.Full(err):
		return "Free some memory, or raise maxmemory."
	case driver.ReadOnly(err), says("the server is a replica"):
		return "Connect to the primary: this server takes no writes."
	case says("MISCONF "):
		return "Mend the server's disk: it takes no writes while it cannot save."
	case says("NOREPLICAS "):
		return "Connect more replicas, or lower min-replicas-to-write."
	case driver.Forbidden(err):
		return fmt.Sprintf("Allow the keys %s in the user's ACL.", keys)
	case driver.Refused(err):
		return "Allow the user's ACL +@scripting +@read +@write +time, and do not rename or disable those commands."
	}
	return "Mend any danger above."
}
