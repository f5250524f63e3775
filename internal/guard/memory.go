package guard

import (
	"cmp"
	"sync"
	"time"
)

const (
	// fullEvery is how soon a change in a server's settings is noticed, as of its eviction policy.
	fullEvery = 5 * time.Second
	// freshFor is for how long after a probe a check would add nothing.
	freshFor = 100 * time.Millisecond
)

// A Probe is a way to read the marker.
type Probe uint8

// The probes, from the cheapest.
const (
	// Get is a plain GET. It shows a flush, and whatever another client has found.
	Get Probe = iota + 1
	// Quick is the script, which stops early if neither the marker nor the count of evictions has changed.
	Quick
	// Full is the whole script.
	Full
	// FullWithDatabase is the whole script, on a connection that also says which database it is in.
	FullWithDatabase
)

// A Memory is what a client knows of the marker at one address. The zero value knows nothing.
type Memory struct {
	mu sync.Mutex
	// view is of the server that answered last, and other of the one before. Connections to one
	// address can reach two servers for a while, and going back and forth is no news.
	view
	other view
	// valid is false at first, and from anything unexpected until a FullWithDatabase probe has been read.
	valid bool
	// renamed is true if a hook changes the script's key, so that a GET may read another.
	renamed  bool
	probedAt time.Duration
	// sync is the script's argument about which process syncs each write.
	sync string
	// unacknowledged is true once a server here has had replicas, and has refused WAIT.
	unacknowledged bool
}

// A view is what is known of one server's marker.
type view struct {
	text     string
	marker   Marker
	standing Standing

	// These are from when the whole script last ran. server is what INFO said on that connection.
	server  Server
	fullAt  time.Duration
	appends bool // the server has an append-only file
}

// A Server is a process under one replication id. Either is empty if it is not known.
type Server struct{ Process, ReplicationID string }

// A Reading is the answer to a probe.
type Reading struct {
	Probe  Probe
	SentAt time.Duration
	// Server is what INFO said on the same connection.
	Server Server
	// Text is the marker, and is empty if there is none.
	Text string

	// The rest is from the script. Full is false if that has stopped early.
	Now                    int64
	Full, Appends, Renamed bool
}

// Next returns the probe to send now.
func (m *Memory) Next(now time.Duration) Probe {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case !m.valid:
		return FullWithDatabase
	case now-m.fullAt >= fullEvery || m.durabilityUnrecorded():
		return Full
	case m.needsScript():
		return Quick
	}
	return Get
}

// needsScript reports whether a GET would tell too little. Only the script gives the
// server's time, by which a wait ends, and its count of evictions.
func (m *Memory) needsScript() bool {
	return m.standing.Grace > 0 || m.standing.Delay > 0 || m.marker.Evicts || m.renamed
}

// Args returns the script's arguments for a probe. elsewhere is what the client has read under the
// same key at any address, which stands in until it has read the marker here.
func (m *Memory) Args(c *Config, p Probe, elsewhere string) []any {
	m.mu.Lock()
	defer m.mu.Unlock()
	depth := "full"
	if p == Quick {
		depth = "quick"
	}
	acknowledgement := ""
	if m.unacknowledged {
		acknowledgement = "unacknowledged"
	}
	return []any{cmp.Or(m.text, elsewhere), c.shared(GracePeriod), c.shared(LockDelay), c.shared(c.Lease), m.sync, acknowledgement, depth}
}

// SetUnacknowledged notes that the server's replicas cannot be waited for. The marker is to say so, and
// then a promotion has a grace period. It reports whether a probe must first write that.
func (m *Memory) SetUnacknowledged() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	first := !m.unacknowledged && m.marker.Process == m.server.Process
	m.unacknowledged = true
	m.valid = m.valid && !first
	return first
}

// ProbesFirst reports whether a probe should go alone before any ask. An ask during a
// grace period would be in the way of the holder that comes to reclaim its key.
func (m *Memory) ProbesFirst() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return !m.valid || m.standing.Grace > 0 || m.durabilityUnrecorded()
}

// Fresh reports whether the marker has been read so lately that a check would add nothing.
func (m *Memory) Fresh(now time.Duration) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.valid && now-m.probedAt < freshFor
}

// Invalidate follows anything that may mean another server or another database.
func (m *Memory) Invalidate() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.valid = false
}

// A Finding is what follows from a reading.
type Finding struct {
	Standing
	// Unexpected is true if the reading explains nothing. No reply that came with it counts.
	Unexpected bool
	// Loss is true if keys may have been lost since the last reading, and First if there was none. That counts as a loss too.
	Loss, First bool
}

// Learn takes in a reading.
func (m *Memory) Learn(c *Config, r Reading) (Finding, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if r.Server != m.server && r.Server == m.other.server && m.other.text != "" {
		m.view, m.other = m.other, m.view
	}
	if !r.Full && (r.Text != m.text || r.Server != m.server || m.text == "" || r.Probe == Get && m.needsScript()) {
		// A snapshot brings back the very marker that is known, but under another process.
		m.valid = false
		return Finding{Unexpected: true}, nil
	}
	marker := m.marker
	if r.Text != m.text {
		var err error
		marker, err = Parse(r.Text)
		if err != nil {
			return Finding{}, err
		}
	}
	if marker.DataSet != m.marker.DataSet && r.Probe != FullWithDatabase {
		// Another data set may also be another database, after the application's SELECT.
		m.valid = false
		return Finding{Unexpected: true}, nil
	}

	finding := Finding{Loss: !marker.keptAll(&m.marker), First: m.text == ""}
	if r.Server != m.server {
		m.other = m.view
	}
	m.text, m.marker, m.probedAt = r.Text, marker, max(m.probedAt, r.SentAt)
	if r.Probe != Get {
		m.standing, m.renamed = c.StandingOf(&marker, r.Now), r.Renamed
	}
	if r.Full {
		m.server, m.appends, m.fullAt = r.Server, r.Appends, r.SentAt
	}
	m.valid = m.valid || r.Probe == FullWithDatabase
	finding.Standing = m.standing
	if marker.Process != r.Server.Process {
		finding.Reclaim = 0 // Behind a proxy, the locks may be on another server than the marker.
	}
	return finding, nil
}

// AsksAboutSync reports whether a probe should go with the question whether the server syncs each write.
// A script may not ask that.
func (m *Memory) AsksAboutSync(p Probe) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return p >= Full && m.appends && m.sync != syncRefused
}

// syncRefused is no process's run id, so the script leaves the marker's word on durability as it is.
const syncRefused = "?"

// LearnSync takes in the answer to that question. It was refused if process is empty.
func (m *Memory) LearnSync(process string, always bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case process == "":
		m.sync = syncRefused
	case always:
		m.sync = process
	default:
		m.sync = "!" + process
	}
}

// durabilityUnrecorded reports whether the client can find out, or knows, what the marker does not say.
func (m *Memory) durabilityUnrecorded() bool {
	if !m.appends || m.sync == syncRefused || m.marker.Process != m.server.Process {
		return false
	}
	if m.marker.Durable {
		return m.sync == "!"+m.marker.Process
	}
	return m.sync != "!"+m.marker.Process
}
