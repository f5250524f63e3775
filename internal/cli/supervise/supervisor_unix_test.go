//go:build unix

package supervise

import (
	"context"
	"encoding/gob"
	"io"
	"os"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

// A rig is a supervisor on the fake clock, with the test in the keeper's place.
type rig struct {
	*supervisor
	sent []syscall.Signal // to the job
	done chan struct{}
}

func inRig(t *testing.T, maxHold time.Duration, test func(*rig)) {
	synctest.Test(t, func(*testing.T) {
		deadline := time.Now().Add(maxHold)
		from, to := io.Pipe()
		defer to.Close()
		r := &rig{done: make(chan struct{}), supervisor: &supervisor{
			Job: Job{
				Deadline: func() time.Time { return deadline }, Final: func() bool { return true }, Lease: maxHold, KillAfter: time.Second,
				Signals: make(chan os.Signal, 1), StoresSuccess: true,
				BeforeStop: func() {}, Survived: func() {}, Linger: func(context.Context) {},
			},
			group: &group{events: make(chan event), requests: gob.NewEncoder(to), tty: noTerminal},
		}}
		r.killAt = r.lastMoment()
		go func() {
			for requests := gob.NewDecoder(from); ; {
				var o request
				if requests.Decode(&o) != nil {
					return
				}
				if o.Signal != 0 {
					r.sent = append(r.sent, o.Signal)
				}
			}
		}()
		go func() {
			defer close(r.done)
			r.run()
		}()
		test(r)
	})
}

func (r *rig) tell(viaKeeper bool) {
	if viaKeeper {
		r.group.events <- event{Kind: relayed, Signal: syscall.SIGTERM}
	} else {
		r.Signals <- syscall.SIGTERM
	}
	synctest.Wait()
}

func TestATERMToTheSupervisorAndTheKeeperIsPassedOnOnce(t *testing.T) {
	for _, c := range []struct {
		viaKeeper []bool
		want      int
	}{{[]bool{false, true}, 1}, {[]bool{true, false}, 1}, {[]bool{false, false}, 2}, {[]bool{true, false, true, false}, 2}} {
		inRig(t, time.Hour, func(r *rig) {
			for _, via := range c.viaKeeper {
				r.tell(via)
			}
			r.group.events <- event{Kind: exited, Last: true}
			<-r.done
			if len(r.sent) != c.want {
				t.Errorf("after %v the job has had %v", c.viaKeeper, r.sent)
			}
		})
	}
}

func TestASignalCountsForAShortTimeAfterTheCommandsEnd(t *testing.T) {
	for delay, want := range map[time.Duration]bool{0: false, settleTime - 1: false, settleTime + 1: true} {
		inRig(t, time.Hour, func(r *rig) {
			r.group.events <- event{Kind: exited, Last: true}
			time.Sleep(delay)
			r.tell(false)
			<-r.done
			if r.result.Succeeded() != want {
				t.Errorf("a TERM after %v: %+v", delay, r.result)
			}
		})
	}
}

func TestAJobThatFinishesJustInTimeKeepsItsSuccessAndItsDaemon(t *testing.T) {
	inRig(t, 2*time.Second, func(r *rig) {
		termAt := time.Now().Add(1500 * time.Millisecond)
		time.Sleep(time.Until(termAt) - settleTime/2)
		r.group.events <- event{Kind: exited}
		select {
		case <-r.done:
		case <-time.After(time.Minute):
			r.group.events <- event{Kind: emptied}
			<-r.done
		}
		synctest.Wait()
		if !r.result.Succeeded() || !slices.Equal(r.sent, nil) || time.Now().After(termAt) {
			t.Errorf("%+v, with the signals %v, %v after the time for TERM", r.result, r.sent, time.Since(termAt))
		}
	})
}
