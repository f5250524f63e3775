package primary

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"time"
)

// maxRecords bounds the memory. A client meets a few for each failover of a shard.
const maxRecords = 4096

// Sections is a set of sections of INFO.
type Sections uint8

// The sections that tell about a server.
const (
	Replication Sections = 1 << iota
	Identity
	Commands

	AllSections = Replication | Identity | Commands
)

// sectionCommands are in the order of the sections' bits.
var sectionCommands = [...][]any{{"info", "replication"}, {"info", "server"}, {"info", "commandstats"}}

// Facts are what one connection's answer to INFO has established. The zero value
// has established nothing.
type Facts struct {
	Role Role
	Mode string
	// Server names the process. It is empty if the server gives no name.
	Server string
	// Process numbers the processes in the order in which the client has met them, from 1. It is
	// zero if the server gives no run id.
	Process uint32
	// ReplicationID changes on a restart, on a promotion and when a first replica attaches.
	// It is empty if the server gives none.
	ReplicationID string
	// Online is the number of replicas that are connected and have the data, and Current that
	// of those which are keeping up, and so could be promoted.
	Online, Current int64
	// Expected is how many were online before one left, if that was a moment ago.
	Expected int64
	// Replicated is true if the server has had a replica since it became a
	// primary. It may then have been replaced by that replica, even if it lists
	// none now, so its grants count only once they are acknowledged.
	Replicated bool
	// Needs is what the same server must be asked for next time.
	Needs Sections
}

// A Memory holds what a client has learnt about each server that it has met. An
// address says nothing about a server: two connections to it can reach two.
type Memory struct {
	mu     sync.Mutex
	byName map[string]*record
	oldest []*record // in the order in which they were met
	// processes is how many there have been.
	processes uint32
}

// A record is what is known of one server under one replication id.
type record struct {
	name, runID, mode string
	process           uint32
	replicated        bool
	// earlierSyncs is how many of the replicas that have attached to the process are
	// known to have done so before its promotion.
	earlierSyncs int64
	// counted is the latest count of those replicas that was read under this id.
	counted syncCount
	// The replicas as they were last seen, and how many to expect until when, after one has left.
	online, expected int64
	expectedUntil    time.Duration
}

// A syncCount is how often a replica had attached to a process at some moment.
type syncCount struct {
	syncs int64
	// infos is how often the process had answered INFO by then. It puts counts in
	// order, which their arrival on different connections does not.
	infos int64
	// online is how many replicas it had.
	online int64
}

// Learn returns the facts that follow from info, which is one connection's answer
// for the given sections. If those do not suffice, it reports false, and Needs
// says what to ask for.
func (m *Memory) Learn(info Info, asked Sections, now time.Duration) (f Facts, established bool) {
	f = Facts{Role: info.Role(), Mode: info.Mode(), Needs: AllSections}
	if f.Role != Primary {
		return f, true
	}
	m.mu.Lock()
	defer m.mu.Unlock()

	f.ReplicationID = info.Field("master_replid")
	runID := info.Field("run_id")
	r := m.byName[cmp.Or(f.ReplicationID, runID)]
	if r == nil && asked != AllSections || f.ReplicationID == "" && asked&Identity == 0 {
		return f, false
	} else if r == nil {
		r = m.add(info, cmp.Or(f.ReplicationID, runID), runID)
	}
	f.Needs = Replication
	if f.ReplicationID == "" {
		f.Needs |= Identity
	}

	var loading int64
	f.Online, f.Current, loading = info.Replicas()
	// A node of a cluster also counts the connections over which it is exporting slots, and lists none of them.
	if r.mode != "cluster" {
		unlisted := info.unlisted(f.Online + loading)
		f.Online, f.Current = f.Online+unlisted, f.Current+unlisted
	}
	r.replicated = r.replicated || f.Online > 0
	switch {
	case asked&Commands != 0 && info.infos() >= r.counted.infos:
		r.counted = syncCount{info.syncs(), info.infos(), f.Online}
	case f.Online != r.counted.online:
		f.Needs |= Commands // The count will be of use if this process is promoted again.
	}

	// A primary keeps its backlog for an hour after its last replica has left,
	// which shows that replica to a client that never saw it. But a promotion, a
	// backup and a restart from a snapshot leave a backlog too.
	if !r.replicated && info.Field("repl_backlog_active") == "1" {
		f.Needs |= Commands
		if asked&Commands == 0 {
			return f, false
		}
		r.replicated = info.syncs() > r.earlierSyncs+loading
	}
	f.Process, f.Expected = r.process, r.expect(f, now)
	f.Mode, f.Server, f.Replicated = r.mode, cmp.Or(r.runID, f.ReplicationID), r.replicated
	return f, true
}

// expect returns Expected. A replica leaves its primary's list when it is promoted, and the others go on
// acknowledging that primary's writes until they are told. So one that has left is waited for as long as
// one that has fallen silent. That goes even for one that was last seen lagging, since it may have caught up unseen.
func (r *record) expect(f Facts, now time.Duration) int64 {
	if now >= r.expectedUntil {
		r.expected = 0
	}
	if f.Online < r.online {
		r.expected, r.expectedUntil = max(r.expected, r.online), now+staleLag*time.Second
	}
	r.online = f.Online
	return r.expected
}

// add starts the record of a replication id. Only a promotion or a restart makes a server
// start afresh: it also takes a new replication id when it drops its backlog.
func (m *Memory) add(info Info, name, runID string) *record {
	r := &record{name: name, runID: runID, mode: info.Mode()}
	promoted := strings.Trim(info.Field("master_replid2"), "0") != ""
	for _, last := range slices.Backward(m.oldest) {
		if runID == "" || last.runID != runID {
			continue
		}
		r.process = last.process
		if !promoted {
			r.replicated, r.earlierSyncs = last.replicated, last.earlierSyncs
		} else if last.counted.infos < info.infos() {
			// The count covers the life of the process. A replica that was not counted under an
			// earlier id may have attached under this one, and have taken over since.
			r.earlierSyncs = last.counted.syncs
		}
		break
	}

	if r.process == 0 && runID != "" {
		m.processes++
		r.process = m.processes
	}
	if m.byName == nil {
		m.byName = make(map[string]*record)
	}
	if len(m.oldest) == maxRecords {
		delete(m.byName, m.oldest[0].name)
		m.oldest = m.oldest[1:]
	}
	m.byName[name], m.oldest = r, append(m.oldest, r)
	return r
}
