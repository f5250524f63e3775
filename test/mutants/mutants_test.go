// Package mutants breaks the lines that safety rests on, one at a time, and requires the
// simulator to notice. Without -mutate it only checks that each line is still there.
package mutants

import (
	"flag"
	"os/exec"
	"regexp"
	"strconv"
	"testing"

	"github.com/redlatch/redlatch/internal/mutate"
	"github.com/redlatch/redlatch/test/sim"
	"github.com/redlatch/redlatch/test/sim/model"
)

var (
	mutating = flag.Bool("mutate", false, "build each mutant, and run the simulator on it")
	seeds    = flag.String("seeds", "4000", "how many seeds a mutant may survive")
)

const (
	core     = "internal/core/"
	client   = "internal/client/"
	once     = "internal/once/"
	multi    = "internal/multi/"
	hold     = "internal/hold/"
	deadlock = "internal/deadlock/"
	lua      = "internal/store/redis/lua/"
	quorum   = "internal/store/quorum/"
	guard    = "internal/guard/"
	redis    = "internal/store/redis/"
)

var mutants = []struct {
	name, file, piece, replacement string
}{
	{"a hold starts from a grant that is lost", core + "open.go", "g.state != open ||", "g.state != open && g.state != lost ||"},
	{"a hold nests in one that has ended", core + "turns.go", "if parent.state != live {", "if false {"},
	{"a grant's deadline counts from the answer", core + "ask.go", "s.deadlineOf(a.ask.sentAt, ", "s.deadlineOf(s.now, "},
	{"a renewal's deadline counts from the answer", core + "renewal.go", "s.deadlineOf(r.sentAt, ", "s.deadlineOf(s.now, "},
	{"a grant message with a stale number is trusted", core + "queueing.go", "return n.Seq == q.seq && left", "return left"},
	{"a grant message is trusted without the replica", core + "queueing.go", "r.NeedsConfirm || a.want", "a.want"},
	{"a grant message is trusted without a token", core + "queueing.go", " || q.want.Fenced && n.Token == 0", ""},
	{"the deadline has no margin for drift", core + "time.go", "return d - d/100 - min(d/10, 50*time.Millisecond) - 2*time.Millisecond", "return d"},
	{"a hold counts on the client's lease, and not its Watchdog", core + "answer.go", "a.want.span(s.config.WatchdogLease)",
		"Terms{Lease: a.want.Lease, MaxHold: a.want.MaxHold}.span(s.config.WatchdogLease)"},
	{"a reader joins a cohort with another Watchdog", core + "open.go", "want.Terms == cohortOf(g).Terms", "want.Label == g.label()"},
	{"a deadline moves back", core + "renewal.go", "r.lease > 0 && deadline > g.deadline", "r.lease > 0"},
	{"a failed renewal counts", core + "renewal.go", "if result.Outcome == store.Done {\n\t\ts.confirm", "if true {\n\t\ts.confirm"},
	{"the deadline ends no hold", core + "expiry.go", "\t\ts.lose(g, g.expiry())\n", ""},
	{"an inner Unlock releases the lock", core + "unlock.go", "\tcase g.holds.empty():\n", "\tcase true:\n"},
	{"nested holds do not take turns", core + "turns.go", "if n.inside > 0 && (exclusive || n.exclusive) {", "if false {"},
	{"a turn passes while holds inside it are live", core + "turns.go", " && !h.hasHoldsInside();", ";"},
	{"a write is downgraded while it is held", core + "watchdog.go", "count, reads := g.count, g.reads\n", "count, reads := max(g.count-g.reads, 0), g.reads\n"},
	{"a hold that has ended extends its successor", core + "renewal.go", "its own.\n\tif h.state != live {", "its own.\nif !h.grant.live() {"},
	{"a fenced grant is handed over with its token", core + "handover.go", "\t\tg.Token++\n", ""},
	{"a block is used past its end", core + "open.go", "g.Token < g.LastToken", "g.Token != 0"},
	{"a reader joins a writer", core + "handover.go", "g.count == 0 && ", ""},
	{"a cohort is transferred whole", core + "transfer.go", "g.trees > 1 || ", ""},
	{"a call is used again while a request names it", core + "waiter.go", "return !w.lent", "return true"},
	{"an ask is used again before its answer", core + "reuse.go", "a.ask != nil && a.ask.answered", "a.ask != nil"},
	{"a late answer counts for whatever its acquisition has become", core + "answer.go", "if a.ask != ask {", "if a.ask == nil {"},
	{"an acquisition is used again within its last step", core + "transitions.go", "s.out.spares.finished.push(&a.link, a)\n",
		"s.out.spares.finished.push(&a.link, a)\ns.recycleFinished()\n"},
	{"a release's call is used again before its retry", redis + "call.go", "\tc.Keep()\n\ts.pausing", "s.pausing"},
	{"an owner is used again after its release", core + "voting.go",
		"{ s.releaseOwner(&v.acquisition, true) }",
		"{\nif old := v.owner; old != nil {\ns.releaseOwner(&v.acquisition, true)\nv.owner = &store.Owner{Lock: old.Lock, Name: old.Name}\n}\n}"},
	{"a new grant leaves an older one live", core + "grant.go", "case a.turn != nil && a.turn.grant == g:", "case true:"},
	{"a hold is transferred with holds inside it", core + "transfer.go", "h.parent() != nil || h.hasHoldsInside()", "h.parent() != nil"},
	{"an upgrade shares its turn with reads", core + "turns.go", " || w.Upgradeable", ""},
	{"a grant message is trusted for work that is done once", core + "terms.go", "w.Upgrade || w.Once", "w.Upgrade"},
	{"a waiter that leaves is not withdrawn", core + "queueing.go", "\treturn s.releaseOwner(&q.acquisition, false)\n", "\treturn nil\n"},

	{"once: a run that is forgotten stores its result", lua + "once.lua", "if running then", "if false then"},
	{"once: a caller that has passed one run passes all", lua + "once.lua", "find(c.text, idOf(run) .. ';', 1, true)", "find(c.text, ';', 1, true)"},
	{"once: a kept failure is not looked for", lua + "once.lua", " or failure ~= '' and not named(c, failure)", ""},
	{"once: a success counts for the period in which it ends", once + "policy.go", "p.PeriodEnd(run.CalledAt)", "p.PeriodEnd(run.EndedAt)"},
	{"once: a success counts for as long as it is stored", once + "policy.go", "p.successEnd(run); calledAt < until", "p.successEnd(run); true"},
	{"fleet: a partition has no token", client + "workers.go", "\tr.Fenced = true\n", ""},
	{"fleet: a member waits for each partition to stop", client + "workers.go", "\t\t\tlast.cancel()\n", "last.cancel()\nw.awaitWorker(last.done)\n"},
	{"fleet: a member leaves once its work has stopped", client + "workers.go", "giveBack(&m.permit)\n\t\tw.wait()", "w.wait()\ngiveBack(&m.permit)"},
	{"fleet: a leave is noticed only with the lease", client + "membership.go", "err != nil || s.Used == m.roster.used", "err != nil || s.Used >= 0"},
	{"fleet: each plan is made from nothing", client + "participant.go", "m.plan.Next(", "partition.Plan{Serial: m.plan.Serial}.Next("},

	{"busy: a refusal from before a call counts for it", core + "limit.go", " && s.grants.empty()", " && false"},
	{"busy: Any takes a free member for busy", client + "commands.go", "err != nil || m.fits(r.Status)", "err != nil"},
	{"upgrade: a reader waits at its own gate", lua + "gate.lua", " or gate.holder == c.owner\n    or", "\n    or"},
	{"Wait: each step of a call has a Grace of its own", core + "waiter.go", "case w.arrived >= w.limit():", "case false:"},
	{"Wait: the clean-up has a Grace of its own", multi + "steps.go", "min(m.now.Add(core.Grace), m.graceEnd())", "m.now.Add(core.Grace)"},
	{"Wait: a turn is waited for without limit", core + "turns.go", "\ts.arrive(w)\n", ""},
	{"Wait: a cancelled call does not withdraw its members", multi + "steps.go", "\t\t\tm.command(Cancel, i, 0)\n", "if r.Granted {\nm.command(Cancel, i, 0)\n}\n"},
	{"context: a read does not follow the holds around it", hold + "state.go", "if !f.lossOnly || isLoss(why) {", "if false {"},
	{"context: a group does not end with its member", hold + "state.go", "\t\ts.rare.group.end(err)\n", ""},
	{"context: one that is made after its hold's end goes on", hold + "state.go", "\tif why != nil {\n\t\ts.stopContexts", "if why != nil && false {\ns.stopContexts"},
	{"context: a read ends with its write", hold + "start.go", "len(writes) > 0 &&", "len(writes) < 0 &&"},
	{"cycle: a turn is not followed", deadlock + "report.go", "\t\tholds = append(holds, r.turnOf(parent))\n", ""},
	{"cycle: a gate is not followed", deadlock + "report.go", "entry.Turn == 0 && w.Lock.Upgradeable", "false"},
	{"cycle: the holds further out are not followed", deadlock + "search.go", "scope.Outer >= 0 && scope.Outer < i", "false"},
	{"cycle: it is found late", deadlock + "detector.go", "suspectAfter = time.Second", "suspectAfter = 3 * time.Second"},
	{"cycle: every wait of it fails", deadlock + "search.go", "w.older(&youngest.Step)", "!w.same(&youngest.Step)"},
	{"cycle: a wait that has ended counts", deadlock + "detector.go", "\tdelete(d.waiters, w)\n", "w.Call = &core.Waiter{}\nd.env.Sched.After(5*time.Second, func() { delete(d.waiters, w) })\n"},
	{"All: an early member is not refreshed", multi + "steps.go", "(mb.lasts() > 0 || mb.MinHold > 0) &&", "false &&"},
	{"All: a member that has lapsed is kept", multi + "steps.go", "err := m.config.Lapsed(i); err != nil", "err := m.config.Lapsed(i); false"},
	{"All: it waits for ever while it holds others", multi + "all.go", "a.timeout+m.config.Jitter(a.timeout/2)", "0"},
	{"Any: a second grant is kept", multi + "machine.go", "\t\t\tm.release(a.Member)\n", ""},
	{"upgrade: two readers pass the gate", lua + "gate.lua", "if not mayPass then", "if false then"},
	{"upgrade: the gate does not follow a ticket", lua + "gate.lua", "c.owner == owner and other or owner", "owner"},
	{"upgrade: the recipient of a transfer is not named", core + "ask.go", "a.turn.grant.peek().recipient}", `""}`},

	{"the old primary behind a moved address is believed", "internal/primary/memory.go",
		"r.replicated = r.replicated || f.Online > 0\n", "r.replicated = f.Online > 0\nr.earlierSyncs = 1 << 30\n"},
	{"too few replicas are enough", "internal/primary/replicas.go", "case got >= int64(need):", "case got >= 0:"},
	{"one replica of two is enough", "internal/primary/replicas.go", "max(facts.Current, facts.Expected, 1)", "max(facts.Expected, 1)"},
	{"a replica that has just left is not waited for", "internal/primary/replicas.go", "facts.Current, facts.Expected, 1", "facts.Current, 1"},
	{"a success is not acknowledged", redis + "op.go", ", o.verb == verbRelease && o.flags&once != 0:", ":"},
	{"work that is done once begins unacknowledged", redis + "call.go", "(declined || unacknowledged)", "(declined || unacknowledged && false)"},
	{"half of a quorum is enough", quorum + "tally.go", "yes >= need:", "yes >= need-1:"},
	{"a quorum's token is not written back", quorum + "quorum.go", "merged.Outcome == store.Done && r.Fenced", "false"},

	{"the lone script ignores a holder", lua + "lone-acquire.lua", "pcall_('exists', key, waiters)", "pcall_('exists', waiters)"},
	{"the short path ignores a holder", lua + "short-acquire.lua", "call('exists', key, waiters) ==", "call('exists', waiters) =="},
	{"the short path releases any holder", lua + "short-release.lua", "left = pcall_('hdel', key, owner) == 1", "left = pcall_('del', key) == 1"},
	{"the short path frees a lock that has other readers", lua + "short-release.lua", "call('hlen', key) <= 1 and ", ""},
	{"the short path promises the whole lease", lua + "short-hand-over.lua", "waited + short", "waited + lease"},
	{"the short path shortens a lease", lua + "short-renew.lua", "ttl >= 0 and ttl < tonumber(ms)", "ttl >= 0"},
	{"a lease shrinks", lua + "state.lua", "if not l.state or l.ttl < ms then", "if ms > 0 then"},
	{"any owner holds a mutex", lua + "mutex.lua", "return l.holder == owner and 'mutex'", "return 'mutex'"},
	{"a reader fits beside a writer", lua + "state.lua", "l.state == c.mode and kinds[c.mode].fits(l, c)", "kinds[c.mode].fits(l, c)"},
	{"a reader's lease shrinks", lua + "rwlock.lua", "if call('pttl', key) < ms and ms > 0 then", "if ms > 0 then"},
	{"a semaphore admits one too many", lua + "semaphore.lua", "l.used + c.count <= c.extra", "l.used + c.count <= c.extra + 1"},
	{"a permit's lease shrinks", lua + "semaphore.lua", "leasesOf(l), 'gt', ", "leasesOf(l), "},
	{"a grant message promises the whole lease", lua + "queue.lua", "int(waited + ms)", "int(waited + lease)"},
	{"a token repeats", lua + "token.lua", "math.max(last + 1, micros)", "math.max(last, 1)"},
	{"a block has tokens that were given out", lua + "token.lua", "math.max(last + 1, top - BLOCK + 1)", "top - BLOCK + 1"},
	{"an upgrade comes in beside other readers", lua + "verbs.lua", " or call('hlen', l.key) > 2", ""},
	{"an upgrade's release takes its read", lua + "rwlock.lua", "l.forced or empty(l)", "true"},
	{"a result is not looked for", lua + "verbs.lua", "flagged(c, 'o') and once().recall(l, c)", "false"},

	{"wait: there is no grace period", guard + "marker.lua", "max(m.graceEnd, now + GRACE)", "m.graceEnd"},
	{"wait: there is no long grace period", guard + "marker.lua", "m.startedAt + LEASE)", "m.startedAt)"},
	{"wait: a flush has no lock-delay", guard + "marker.lua", "process == process then\n    delay(m, DELAY)", "process == process then"},
	{"wait: an eviction has no lock-delay", guard + "marker.lua", "if old.evicted ~= evicted then", "if false then"},
	{"wait: the option does not lengthen the grace period", guard + "standing.go", "left(m.RestartedAt+c.Wait.Milliseconds())", "0"},
	{"wait: the option does not lengthen the lock-delay", guard + "standing.go", "left(m.DeletedAt+c.Wait.Milliseconds())", "0"},
	{"wait: a snapshot is taken for a promotion", guard + "marker.lua", " and info('stats', 'total_net_repl_input_bytes') ~= '0'", ""},
	{"wait: a snapshot's marker is believed", guard + "marker.lua", "return m.durable and appends", "return true"},
	{"wait: a probation ends at once", guard + "probation.go", "now+Stretched(delay)", "now"},
	{"wait: a probation's key need not be unbroken", lua + "verbs.lua", "if flagged(c, 'k') and not mode then", "if false then"},
	{"wait: a grant message is trusted where keys are evicted", guard + "standing.go", "return s.Evicts || s.Grace", "return s.Grace"},
	{"wait: a quorum counts a delayed vote", quorum + "tally.go", "verdict{store.Delayed, yes+missing >= need}", "verdict{outcome: store.Done}"},

	{"holder: nothing is checked", "internal/engine/checker.go", "\t\tc.check()\n", ""},
	{"holder: a loss is not swept", core + "verify.go", "\t\tg.suspicions++\n\t\ts.verify(g)\n", "g.suspicions++\n"},
	{"holder: a snapshot's earlier expiry stands", core + "verify.go", "nil, 0, life)", "nil, 0, min(life, 1+time.Duration(why/forReclaim)*life))"},

	{"reclaim: the same process gives a grant back", core + "reclaim.go", "case result.Process <= g.process || g.process == 0:", "case false:"},
	{"reclaim: a second grace period allows it", guard + "marker.lua", "if m.reclaimEnd > now then", "if true then"},
	{"reclaim: it need not fit", lua + "holder.lua", "if not fits(l, c) then", "if false then"},
	{"reclaim: a higher token is ignored", lua + "holder.lua", "or 0) > token then", "or 0) < 0 then"},
	{"reclaim: an upgrade has one", core + "reclaim.go", "case g.owner.Upgrade:", "case false:"},
	{"reclaim: a transfer has one", core + "reclaim.go", `{ return g.peek().recipient != "" }`, "{ return false }"},
	{"reclaim: a vote has one", quorum + "quorum.go", "done(store.RenewResult{Result: result,",
		"result.Process = uint32(result.Outcome)\ndone(store.RenewResult{Result: result, ReclaimWithin: time.Second,"},
}

var violation = regexp.MustCompile(`seed (\d+): at \S+ not true that [^:]*`)

func TestSimulatorCatchesEachMutant(t *testing.T) {
	for _, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			overlay := mutate.Overlay(t, "../..", mutate.Patch{File: m.file, Piece: m.piece, Replacement: m.replacement})
			if !*mutating {
				return
			}
			// The run ends at the first violation, so most need few of these seeds.
			out, _ := exec.Command("go", "test", overlay, "-vet=off", "../sim", "-run", "FixedSeeds", "-varied", "-seeds", *seeds).CombinedOutput()
			caught := violation.FindStringSubmatch(string(out))
			if caught == nil {
				t.Fatalf("it was not caught:\n%.2000s", out)
			}
			t.Log(caught[0])
			seed, _ := strconv.ParseUint(caught[1], 10, 64)
			if _, err := sim.Run(model.NewInterpreter(), seed, nil); err != nil {
				t.Fatalf("that seed fails without the mutation too: %v", err)
			}
		})
	}
}
