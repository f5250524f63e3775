package guard_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/redlatch/redlatch/internal/guard"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

var config = guard.Config{On: true, Lease: 30 * time.Second}

// examine runs the script as a new client does, after the marker has been set to stored.
func examine(t *testing.T, s *testbed.Server, stored string) (text string, standing guard.Standing) {
	t.Helper()
	locktest.Must(t, s.Admin().Set(t.Context(), guard.Name, stored, time.Hour).Err())
	reply, err := s.Admin().Eval(t.Context(), guard.Script, []string{guard.Name}, new(guard.Memory).Args(&config, guard.Full, "")...).Slice()
	locktest.Must(t, err)
	marker, err := guard.Parse(reply[1].(string))
	locktest.Must(t, err)
	return reply[1].(string), config.StandingOf(&marker, reply[2].(int64))
}

func current(t *testing.T, s *testbed.Server) (string, guard.Marker) {
	text := s.Admin().Get(t.Context(), guard.Name).Val()
	marker, err := guard.Parse(text)
	locktest.Must(t, err)
	return text, marker
}

func TestMarkerOfALaterReleaseIsLeftAsItIsAndKeptAlive(t *testing.T) {
	t.Parallel()
	s := testbed.Start(t)
	text, _ := current(t, s)
	if got, standing := examine(t, s, text+" more words"); got != text+" more words" || standing != (guard.Standing{}) {
		t.Errorf("the marker is %q, and means %+v", got, standing)
	}
	if left := s.Admin().PTTL(t.Context(), guard.Name).Val(); left < 6*24*time.Hour {
		t.Errorf("it expires in %v", left)
	}
}

func TestClockThatGoesBackDoesNotLengthenAWait(t *testing.T) {
	t.Parallel()
	s := testbed.Start(t)
	_, m := current(t, s)
	written := m.WrittenAt + time.Hour.Milliseconds()
	stored := fmt.Sprint(m.DataSet, " ", m.Process, " ", m.ReplicationID, " 0 - ", written, " 0 0 0 ", written+1500, " 0 0")
	if _, standing := examine(t, s, stored); standing.Grace != guard.GracePeriod {
		t.Errorf("a grace period of 1.5 s has become %v", standing.Grace)
	}
}

func TestFullServerStillRecordsALoss(t *testing.T) {
	t.Parallel()
	s := testbed.StartNew(t, "--maxmemory", "1")
	reply, err := s.Admin().Eval(t.Context(), guard.Script, []string{guard.Name}, new(guard.Memory).Args(&config, guard.Full, "")...).Slice()
	locktest.Must(t, err)
	if text, _ := current(t, s); reply[1] != text {
		t.Errorf("the reply is %v, and the marker %q", reply, text)
	}
}

func TestPrefixWithAHashTagHasOneMarker(t *testing.T) {
	for prefix, want := range map[string]string{"": "redlatch:epoch{0}", "app:": "app:redlatch:epoch{0}", "{app}:": "{app}:redlatch:epoch"} {
		first, _ := guard.ClusterKey(prefix, 0)
		if _, hasSecond := guard.ClusterKey(prefix, 1); first != want || hasSecond != (prefix != "{app}:") {
			t.Errorf("under %q the first is %q, and there is a second: %v", prefix, first, hasSecond)
		}
	}
}
