package services

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

func (w *world) peek(o *redlatch.Once) redlatch.OnceStatus {
	w.Helper()
	status, err := o.Peek(w.ctx)
	locktest.Must(w, err)
	return status
}

func (w *world) forgets(o *redlatch.Once, want bool) {
	w.Helper()
	forgotten, err := o.Forget(w.ctx)
	locktest.Must(w, err)
	equal(w, "whether there was something to forget", forgotten, want)
}

func (w *world) fill(o *redlatch.Once, value string) string {
	got, err := o.Value(w.ctx, func(context.Context) ([]byte, error) { return []byte(value), nil })
	if err != nil {
		w.Error(err)
	}
	return string(got)
}

func TestFailureIsKeptAndRunsAreSeenAndForgotten(t *testing.T) {
	withAQueue(t, func(w *world) {
		keep := redlatch.KeepFailure(time.Hour)
		a, b := w.a.Once("x", time.Hour, keep), w.b.Once("x", time.Hour, keep)
		_, _ = a.Do(w.ctx, failing)
		_, err := b.Do(w.ctx, nothing)
		locktest.Mentions(w, w.details(err, redlatch.ErrFailed), errWork.Error())
		w.forgets(b, true)

		_, err = a.Do(w.ctx, func(context.Context) error {
			equal(w, "Running", w.peek(b).Running, true)
			w.forgets(b, false)
			return nil
		})
		locktest.Must(w, err)
		for _, value := range []string{"small", strings.Repeat("large", 200_000)} {
			w.fill(a, value)
			equal(w, "whether Peek has the value", string(w.peek(b).Value) == value, true)
			equal(w, "whether Inspect sees it", w.inspect("x").Once.Done, true)
			w.forgets(b, true)
		}
		for _, s := range w.servers {
			locktest.Empty(w, s)
		}
	})
}

func TestLateCopyOfAForgetRemovesNoLaterSuccess(t *testing.T) {
	w := standalone(t)
	c, p := w.proxied()
	o := w.a.Once("x", time.Hour)
	w.fill(o, "first")
	late := p.HoldRequest(testbed.HasArg("forget"))
	forgotten := async(func() string { return fmt.Sprint(c.Once("x", time.Hour).Forget(w.ctx)) })
	<-late.Caught()
	w.forgets(o, true)
	w.fill(o, "second")
	late.Release()
	equal(t, "the late Forget", locktest.Receive(t, forgotten), "false <nil>")
	equal(t, "the result", w.fill(o, "third"), "second")

	p.DropReply(testbed.HasArg("forget"))
	w.forgets(c.Once("x", time.Hour), true)
}

func TestForgetRemovesTheResultOfARunThatEndsMeanwhile(t *testing.T) {
	w := standalone(t)
	c, p := w.proxied()
	var forgotten <-chan string
	delay := p.HoldRequest(testbed.HasArg("forget"))
	_, err := w.a.Once("x", time.Hour).Do(w.ctx, func(context.Context) error {
		forgotten = async(func() string { return fmt.Sprint(c.Once("x", time.Hour).Forget(w.ctx)) })
		<-delay.Caught()
		return nil
	})
	locktest.Must(t, err)
	delay.Release()
	equal(t, "Forget", locktest.Receive(t, forgotten), "true <nil>")
	w.runs(w.a.Once("x", time.Hour), true)
}

// storeFormat2 stores a success as release 6423346 does.
func (w *world) storeFormat2(name, value string, until time.Time) {
	const owner = "0f8fad5b-d9cb-469f-a165-70867728950e:03300330010"
	text := fmt.Sprint(until.UnixMilli(), " ", owner, "7:4121@web-3|0|a+label ", value)
	locktest.Must(w, w.servers[0].Admin().Set(w.ctx, name+"{"+name+"}:redlatch:result", text, time.Hour).Err())
}

func TestSuccessOfFormat2CountsUntilItsOwnTime(t *testing.T) {
	w := standalone(t)
	until := time.Now().Add(time.Hour).Truncate(time.Millisecond)
	w.storeFormat2("x", "an old, old value", until)
	for _, o := range []*redlatch.Once{w.a.Once("x", time.Second), w.a.OncePer("x", time.Second)} {
		equal(t, "the result", w.fill(o, "new"), "an old, old value")
		s := w.peek(o)
		equal(t, "the status", fmt.Sprint(s.Done, s.By, s.By.Label, s.Ended.IsZero(), s.Until.Equal(until)), "true web-3 (pid 4121)a labeltrue true")
	}
	w.forgets(w.a.Once("x", time.Hour), true)

	w.storeFormat2("x", "over", time.Now().Add(-time.Second))
	equal(t, "the result", w.fill(w.a.Once("x", time.Hour), "new"), "new")
}

func TestReaderOfFormat2FindsANewSuccessAndNoFailure(t *testing.T) {
	w := standalone(t)
	// This is how release 6423346 reads a result.
	const recall = `local ends, value = string.match(redis.call('get', KEYS[1]) or '', '^(%d+) %S+ (.*)$')
		return ends and ARGV[1] + 0 < ends + 0 and value or 'none'`
	read := func(at time.Time) any {
		return w.servers[0].Admin().Eval(w.ctx, recall, []string{"x{x}:redlatch:result"}, at.UnixMilli()).Val()
	}
	o := w.a.Once("x", time.Hour, redlatch.KeepFailure(time.Hour), redlatch.Label("a, b"))
	_, _ = o.Do(w.ctx, failing)
	equal(t, "what it reads of a failure", read(time.Now()), any("none"))
	w.forgets(o, true)
	w.fill(o, "a value")
	equal(t, "what it reads in time and too late", fmt.Sprint(read(time.Now()), read(time.Now().Add(2*time.Hour))), "a valuenone")
}

func TestLargeResultsAreReadOutsideTheScripts(t *testing.T) {
	w := standalone(t)
	c, p := w.proxied()
	large, names := strings.Repeat("v", 1<<20), []string{"x", "y", "format 2"}
	w.fill(c.Once("x", time.Hour), large)
	w.fill(c.Once("y", time.Hour), large)
	w.storeFormat2("format 2", large, time.Now().Add(time.Hour))

	const hits = 60
	var callers sync.WaitGroup
	for i := range hits {
		callers.Go(func() {
			// A single attempt shares no ask with other callers.
			if w.fill(c.Once(names[i%len(names)], time.Hour, redlatch.Wait(0)), "") != large {
				t.Error("a caller has got another value")
			}
		})
	}
	callers.Wait()

	// One script has read the result that had no mark.
	isResult := func(r testbed.Request) bool { return strings.HasSuffix(r[len(r)-1], ":result") }
	equal(t, "the number of plain reads", p.Count(testbed.And(testbed.Command("get"), isResult)), hits-1)
}

func TestLargeResultIsJudgedAsItIsAndNotByItsMark(t *testing.T) {
	w := standalone(t)
	o, large := w.a.Once("x", time.Hour), strings.Repeat("v", 100_000)
	w.fill(o, large)
	// A client that stores format 2 replaces the result, and leaves the mark.
	w.storeFormat2("x", "newer", time.Now().Add(time.Hour))
	equal(t, "the result", w.fill(o, "")+string(w.peek(o).Value), "newernewer")

	w.fill(w.a.Once("y", time.Hour), large)
	brief := w.a.Once("y", 10*time.Millisecond)
	w.until("a run in the place of a large result that counts no longer", func() bool { return w.fill(brief, "small") == "small" })
}

func TestCallersThatWaitForALargeResultsSuccessorDoNotReadItAgain(t *testing.T) {
	w := standalone(t)
	c, p := w.proxied()
	w.storeFormat2("x", strings.Repeat("v", 100_000), time.Now().Add(-time.Second))
	_, err := w.a.Once("x", time.Hour).Do(w.ctx, func(context.Context) error {
		_, err := c.Once("x", time.Hour, redlatch.Wait(0)).Do(w.ctx, nothing)
		locktest.Is(t, err, redlatch.ErrBusy)
		return nil
	})
	locktest.Must(t, err)
	// One ask finds the old result, and one is refused. A third would be the one that reads it in Lua.
	equal(t, "the number of asks", p.Count(testbed.And(testbed.HasArg("acquire"), testbed.HasArg("x"))), 2)
}

// prefixing is a hook that puts a prefix before the keys of scripts, and leaves other commands alone.
type prefixing struct{}

func (prefixing) DialHook(next redis.DialHook) redis.DialHook          { return next }
func (prefixing) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (prefixing) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, commands []redis.Cmder) error {
		for _, c := range commands {
			if args := c.Args(); strings.HasPrefix(c.Name(), "eval") {
				for i := range args[2].(int) {
					args[3+i] = fmt.Sprint("tenant:", args[3+i])
				}
			}
		}
		return next(ctx, commands)
	}
}

func TestLargeResultIsFoundBehindAHookThatChangesKeys(t *testing.T) {
	w := standalone(t)
	rdb := w.servers[0].Client()
	rdb.AddHook(prefixing{})
	o, own := locktest.New(t, rdb).Once("x", time.Hour), strings.Repeat("own", 100_000)
	w.fill(w.a.Once("x", time.Hour), strings.Repeat("another's", 100_000))
	w.fill(o, own)
	equal(t, "whether it finds its own result", w.fill(o, "") == own && string(w.peek(o).Value) == own, true)
}
