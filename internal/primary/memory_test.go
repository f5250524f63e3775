package primary

import (
	"strings"
	"testing"
	"time"
)

const (
	online   = "connected_slaves:1 slave0:ip=10.0.0.2,state=online"
	loading  = "connected_slaves:1 slave0:ip=10.0.0.2,state=wait_bgsave"
	alone    = "connected_slaves:0"
	backlog  = "repl_backlog_active:1"
	promoted = "master_replid2:abc " + backlog
	oneSync  = "cmdstat_psync:calls=1,usec=5,failed_calls=0"
	twoSyncs = "cmdstat_psync:calls=2,usec=5,failed_calls=0"
	early    = "cmdstat_info:calls=3"
	late     = "cmdstat_info:calls=9"
)

// answer is INFO from a primary, given its process, its replication id and more fields.
func answer(process, id string, fields ...string) Info {
	all := append([]string{"role:master", "run_id:" + process, "master_replid:" + id}, fields...)
	return Info(strings.ReplaceAll(strings.Join(all, " "), " ", "\r\n") + "\r\n")
}

func TestWhetherAServerHasHadAReplica(t *testing.T) {
	// Each case is what one client hears in turn. The last answer is judged.
	for name, test := range map[string]struct {
		answers []Info
		want    bool
	}{
		"never":                   {[]Info{answer("p", "1", alone)}, false},
		"one is online":           {[]Info{answer("p", "1", online)}, true},
		"one has no state":        {[]Info{answer("p", "1", "slave0:ip=10.0.0.2")}, true},
		"one is still loading":    {[]Info{answer("p", "1", loading, backlog, oneSync)}, false},
		"one was seen":            {[]Info{answer("p", "1", online), answer("p", "1", alone)}, true},
		"one left unseen":         {[]Info{answer("p", "1", alone, backlog, oneSync)}, true},
		"a backup was made":       {[]Info{answer("p", "1", alone, backlog)}, false},
		"one was turned away":     {[]Info{answer("p", "1", alone, backlog, "cmdstat_psync:calls=1,failed_calls=1")}, false},
		"another server had one":  {[]Info{answer("p", "1", online), answer("q", "2", alone, promoted)}, false},
		"another server had none": {[]Info{answer("p", "1", online), answer("q", "2", alone, promoted), answer("p", "1", alone)}, true},
		"it has restarted":        {[]Info{answer("p", "1", online), answer("q", "2", alone)}, false},

		"seen, and the backlog has gone":   {[]Info{answer("p", "1", online), answer("p", "2", alone)}, true},
		"unseen, and the backlog has gone": {[]Info{answer("p", "1", alone, backlog, oneSync), answer("p", "2", alone, oneSync)}, true},

		"counted before its second promotion": {[]Info{answer("p", "1", online, oneSync, early), answer("p", "2", alone, promoted, oneSync, late)}, false},
		"not counted before it":               {[]Info{answer("p", "1", online, oneSync, early), answer("p", "2", alone, promoted, twoSyncs, late)}, true},
		"counted only under a later id":       {[]Info{answer("p", "3", online, promoted, oneSync, late), answer("p", "2", alone, promoted, oneSync, early)}, true},
		"before or since its promotion":       {[]Info{answer("p", "2", alone, promoted, oneSync)}, true},
		"since its promotion":                 {[]Info{answer("p", "2", alone, promoted), answer("p", "2", alone, promoted, oneSync)}, true},
		"one was loading at first":            {[]Info{answer("p", "2", loading, promoted, oneSync), answer("p", "2", alone, promoted, oneSync)}, true},

		"no process id":     {[]Info{answer("", "1", online), answer("", "2", alone), answer("", "1", alone)}, true},
		"no replication id": {[]Info{answer("p", "", online), answer("q", "", alone), answer("p", "", alone)}, true},
		"no name at all":    {[]Info{answer("", "", online), answer("", "", alone)}, true},
	} {
		var m Memory
		var facts Facts
		for _, info := range test.answers {
			var established bool
			if facts, established = m.Learn(info, AllSections, 0); !established {
				t.Errorf("%s: all sections established nothing", name)
			}
		}
		if facts.Replicated != test.want {
			t.Errorf("%s: Replicated is %v", name, facts.Replicated)
		}
	}
}

func TestReplicationSectionAloneServesOnlyAServerThatIsKnown(t *testing.T) {
	var m Memory
	short := Info("role:master\r\nconnected_slaves:0\r\nmaster_replid:1\r\n")
	if facts, established := m.Learn(short, Replication, 0); established || facts.Needs != AllSections {
		t.Fatalf("a stranger gave %+v, %v", facts, established)
	}
	m.Learn(answer("p", "1", alone, "redis_mode:standalone"), AllSections, 0)
	want := Facts{Role: Primary, Mode: "standalone", Server: "p", Process: 1, ReplicationID: "1", Needs: Replication}
	if facts, established := m.Learn(short, Replication, 0); !established || facts != want {
		t.Fatalf("got %+v, %v, want %+v", facts, established, want)
	}
	if facts, established := m.Learn(short+backlog, Replication, 0); established || facts.Needs != Replication|Commands {
		t.Fatalf("a new backlog gave %+v, %v", facts, established)
	}
}

func TestReplicasAreCountedAgainWhenOneAttaches(t *testing.T) {
	var m Memory
	m.Learn(answer("p", "1", alone, early), AllSections, 0)
	if facts, _ := m.Learn(answer("p", "1", online), Replication, 0); facts.Needs != Replication|Commands {
		t.Fatalf("a new replica gave %+v", facts)
	}
	if facts, _ := m.Learn(answer("p", "1", online, oneSync, early), Replication|Commands, 0); facts.Needs != Replication {
		t.Fatalf("a replica that is counted gave %+v", facts)
	}
	if facts, _ := m.Learn(answer("p", "2", alone, promoted, oneSync, late), AllSections, 0); facts.Replicated {
		t.Fatalf("the next promotion gave %+v", facts)
	}
}

func TestReplicaThatHasLeftIsWaitedForThoughItWasLastSeenLagging(t *testing.T) {
	var m Memory
	const current, lagging = "slave0:state=online,lag=0", "slave1:state=online,lag=6"
	if facts, _ := m.Learn(answer("p", "1", "connected_slaves:2", current, lagging), AllSections, 0); facts.Current != 1 {
		t.Fatalf("one replica of two that lags gave %+v", facts)
	}
	if facts, _ := m.Learn(answer("p", "1", "connected_slaves:1", current), AllSections, time.Minute); facts.Expected != 2 {
		t.Fatalf("its leaving gave %+v", facts)
	}
}

func TestRoleThatIsNotKnownIsNotTakenForAPrimary(t *testing.T) {
	for word, want := range map[string]Role{
		"master": Primary, "primary": Primary, "slave": Replica, "replica": Replica, "active-replica": OneOfMany, "": UnknownRole,
	} {
		if got := Info("role:" + word + "\r\n").Role(); got != want {
			t.Errorf("%q is role %d, want %d", word, got, want)
		}
	}
}
