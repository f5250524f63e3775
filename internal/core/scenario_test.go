package core

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redlatch/redlatch/internal/store"
)

var update = flag.Bool("update", false, "rewrite the effects in testdata; read the diff before committing it")

// TestScenarios plays the files in testdata. A line that starts with ">" is an event, and
// those after it are its effects. The events are:
//
//	acquire CALL MODE [OPTION...]    nest CALL PARENT MODE [OPTION...]    cancel CALL
//	unlock CALL    extend CALL DURATION    refresh CALL    transfer CALL    expel CALL    drain    close    quorum
//	answer REQUEST OUTCOME [OPTION...]    up    down    freed    suspected    alerted OWNER    granted OWNER SEQ DURATION [OPTION...]
//	wait DURATION, which runs the timers on time    pause DURATION, which runs none
func TestScenarios(t *testing.T) {
	files, _ := filepath.Glob("testdata/*.txt")
	if len(files) == 0 {
		t.Fatal("there are no scenarios")
	}
	for _, file := range files {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".txt"), func(t *testing.T) {
			want, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			got := play(string(want))
			if *update {
				if err := os.WriteFile(file, []byte(got), 0o600); err != nil {
					t.Fatal(err)
				}
			} else if got != string(want) {
				t.Errorf("got:\n%s", got)
			}
		})
	}
}

type player struct {
	strings.Builder
	lock         Lock
	now          Instant
	waiters      map[string]*Waiter
	requests     map[string]any
	subscription *Subscription
}

func play(scenario string) string {
	owners := 0
	p := &player{waiters: make(map[string]*Waiter), requests: make(map[string]any)}
	p.lock.Configure(&Config{
		WatchdogLease: 30 * time.Second,
		NewOwner:      func(store.Traits) string { owners++; return fmt.Sprint("owner", owners) },
		Jitter:        func(time.Duration) time.Duration { return 0 },
	})
	for line := range strings.Lines(scenario) {
		if !strings.HasPrefix(line, "  ") {
			p.WriteString(line)
		}
		if event, ok := strings.CutPrefix(line, ">"); ok {
			p.do(strings.Fields(event))
		}
	}
	return p.String()
}

func duration(text string) time.Duration {
	d, _ := time.ParseDuration(text) // An option that is not there is zero.
	return d
}

func number(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64) // An option that is not there is zero.
	return n
}

// tokens reads the option tokens=FIRST-LAST.
func tokens(options []string) store.Tokens {
	first, last, _ := strings.Cut(option(options, "tokens"), "-")
	return store.Tokens{Token: number(first), LastToken: number(last)}
}

// option returns the value of name=value among words, or "".
func option(words []string, name string) string {
	for _, word := range words {
		if value, ok := strings.CutPrefix(word, name+"="); ok {
			return value
		}
	}
	return ""
}

func (p *player) request(name, mode string, options []string) *Waiter {
	w := &Waiter{Caller: name, Request: Request{Hold: &Hold{Caller: name}, OneAttempt: slices.Contains(options, "once")}}
	w.Mode, w.Fenced = store.ParseMode(mode), slices.Contains(options, "fenced")
	w.Fair, w.Upgradeable, w.UnderHold = slices.Contains(options, "fair"), slices.Contains(options, "upgradeable"), slices.Contains(options, "under")
	if w.Mode == store.Semaphore {
		w.Permits, w.Lock.Limit = int32(max(number(option(options, "permits")), 1)), 3
	}
	w.Lease, w.MaxHold, w.MinHold = duration(option(options, "lease")), duration(option(options, "max")), duration(option(options, "min"))
	w.Watchdog = duration(option(options, "watchdog"))
	if limit := duration(option(options, "limit")); limit > 0 {
		w.Limit = p.now.Add(limit)
	}
	p.waiters[name] = w
	return w
}

func (p *player) do(words []string) {
	call := func() *Waiter { return &Waiter{Caller: words[0] + " " + words[1]} }
	hold := func(i int) *Hold { return p.waiters[words[i]].Hold }
	notice := func(n store.Notice) { p.step(Noticed{Subscription: p.subscription, Notice: n}) }
	switch words[0] {
	case "quorum":
		p.lock.config.Quorum = true
	case "acquire":
		p.step(Acquire{Waiter: p.request(words[1], words[2], words[3:])})
	case "nest":
		p.step(Nest{Waiter: p.request(words[1], words[3], words[4:]), Parent: hold(2)})
	case "cancel":
		p.step(Cancel{Waiter: p.waiters[words[1]]})
	case "unlock":
		p.step(Unlock{Waiter: call(), Hold: hold(1)})
	case "extend":
		p.step(Extend{Waiter: call(), Hold: hold(1), Lease: duration(words[2])})
	case "refresh":
		w := call()
		w.Want = p.waiters[words[1]].Want
		p.step(Refresh{Waiter: w, Hold: hold(1)})
	case "transfer":
		p.step(Transfer{Waiter: call(), Hold: hold(1)})
	case "expel":
		p.step(Expel{Waiter: call(), Hold: hold(1)})
	case "drain":
		p.step(Drain{})
	case "alerted":
		p.step(Alerted{Owner: words[1]})
	case "close":
		p.step(Close{})
	case "answer":
		p.answer(p.requests[words[1]], words[2], words[3:])
	case "up":
		notice(store.Notice{Kind: store.SubscriptionUp})
	case "down":
		notice(store.Notice{Kind: store.SubscriptionDown})
	case "suspected":
		p.step(LossSuspected{})
	case "freed":
		notice(store.Notice{Kind: store.Freed})
	case "granted":
		notice(store.Notice{Kind: store.Granted, Owner: words[1], Seq: number(words[2]), Lease: duration(words[3]), Tokens: tokens(words)})
	case "pause":
		p.now = p.now.Add(duration(words[1]))
	case "wait":
		until := p.now.Add(duration(words[1]))
		for p.lock.NextWake() <= until {
			p.now = max(p.now, p.lock.NextWake())
			p.step(Tick{})
		}
		p.now = until
	default:
		panic("no such event: " + words[0])
	}
}

var (
	outcomes = []string{"unknown", "done", "busy", "not-held", "wrong-kind", "not-replicated", "withheld", "delayed", "unavailable", "refused", "finished"}
	reasons  = []string{"ok", "answered", "no answer", "too late", "client closed", "hold ended", "lost", "sibling inside",
		"cannot upgrade", "outlived by nested", "write inside read", "upgradeable inside read", "MinHold in upgrade", "other kind", "not fenced", "not alone"}
	causes = []string{"", "gone", "lease over", "MaxHold over", "renewals failed", "unconfirmed", "closed", "not reclaimed"}
)

func (p *player) answer(request any, outcome string, options []string) {
	result := store.Result{Outcome: store.Outcome(slices.Index(outcomes, outcome)), Process: uint32(number(option(options, "process")))}
	result.Pause = store.Pause{Lasts: duration(option(options, "lasts")), Outage: slices.Contains(options, "outage")}
	switch r := request.(type) {
	case *Ask:
		refusal := store.Refusal{
			Left: duration(option(options, "left")), Unfinished: slices.Contains(options, "unfinished"),
			Split: slices.Contains(options, "split"), Partial: slices.Contains(options, "split"),
			Behind: option(options, "behind"),
		}
		p.step(AskAnswered{Ask: r, Result: store.AcquireResult{Result: result, Refusal: refusal, Tokens: tokens(options)}})
	case *Heartbeat:
		answer := store.HeartbeatResult{Result: result}
		if index := option(options, "must-ask"); index != "" {
			answer.MustAsk = []int{int(number(index))}
		}
		p.step(HeartbeatAnswered{Heartbeat: r, Result: answer})
	case *Renewal:
		reason := option(options, "revoked")
		revocation := store.Revocation{Revoked: reason != "", Reason: reason}
		answer := store.RenewResult{Result: result, Revocation: revocation, ReclaimWithin: duration(option(options, "within"))}
		if slices.Contains(options, "waiting") {
			answer.Rival = store.Waiting
		}
		p.step(RenewalAnswered{Renewal: r, Result: answer})
	default:
		p.step(ReleaseAnswered{Release: r.(*Release), Result: store.ReleaseResult{Result: result}})
	}
}

func (p *player) say(format string, args ...any) {
	fmt.Fprintf(p, "  %v: %s\n", time.Duration(p.now), fmt.Sprintf(format, args...))
}

// number gives a request the next name.
func (p *player) number(request any) string {
	name := fmt.Sprint("r", len(p.requests)+1)
	p.requests[name] = request
	return name
}

func (p *player) step(e Event) {
	var out Effects
	p.lock.Step(p.now, e, &out)
	// The turn of an upgrade has no caller to tell.
	out.Ended = slices.DeleteFunc(out.Ended, func(end Ending) bool { return end.Hold.Caller == nil })
	out.Extended = slices.DeleteFunc(out.Extended, func(h *Hold) bool { return h.Caller == nil })
	for _, end := range out.Ended {
		if end.Loss == nil {
			p.say("%s ends", end.Hold.Caller)
		} else {
			p.say("%s is lost: %s", end.Hold.Caller, causes[end.Loss.Cause])
		}
	}
	for _, r := range out.Revoked {
		p.say("%s is revoked: %s", r.Hold.Caller, r.Reason)
	}
	for _, h := range out.Extended {
		p.say("%s holds until %v", h.Caller, time.Duration(h.Deadline()).Round(time.Millisecond))
	}
	for _, h := range out.Reclaimed {
		p.say("%s is reclaimed", h.Caller)
	}
	for _, s := range out.Successions {
		p.say("%s is next after %s", s.Next.Caller, s.Served.Caller)
	}
	for _, w := range out.Woken {
		switch {
		case w.Failure.Reason == Answered:
			p.say("%s returns: %s", w.Caller, outcomes[w.Failure.Outcome])
		case w.Fenced && w.Failure.Reason == None:
			p.say("%s returns: token %d", w.Caller, w.Hold.Token())
		default:
			p.say("%s returns: %s", w.Caller, reasons[w.Failure.Reason])
		}
	}
	for _, r := range out.Renewals {
		q := r.Request
		verb, lease := "renews", q.Lease
		if q.Reclaim {
			verb, lease = "reclaims", lease.Round(time.Millisecond)
		} else if q.Verifies {
			verb, lease = "verifies", lease.Round(time.Millisecond)
		}
		line := strings.TrimSpace(fmt.Sprintf("%s %s %s for %v, count %d, reads %d %s", p.number(r), verb, q.Owner.Name, lease, q.Count, q.Reads, q.Recipient))
		if q.LeaveWithin > 0 {
			line += fmt.Sprintf(", %s within %v", map[bool]string{true: "routine", false: "urgent"}[q.Routine], q.LeaveWithin.Round(time.Millisecond))
		}
		p.say("%s", line)
	}
	for _, r := range out.Releases {
		p.say("%s releases %s, keeping it for %v", p.number(r), r.Request.Owner.Name, r.Request.Keep)
	}
	for _, a := range out.Asks {
		if a.Request.Confirms {
			p.say("%s confirms %s for %v", p.number(a), a.Request.Owner.Name, a.Request.Lease)
		} else {
			p.say("%s asks for %s, number %d", p.number(a), a.Request.Owner.Name, a.Request.Seq)
		}
	}
	for _, h := range out.Heartbeats {
		p.say("%s keeps %d places", p.number(h), len(h.Request.Asks))
	}
	for _, p.subscription = range out.Subscribe {
		p.say("subscribe")
	}
	for range out.Unsubscribe {
		p.say("unsubscribe")
	}
}
