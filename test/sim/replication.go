package sim

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

// replication is a server's part in it. A primary logs each write for each of its replicas, which
// replays a prefix of that log.
type replication struct {
	replicationID, formerID string
	isReplica               bool
	attachments             int // how often a replica has attached to it
	received                int // how much it has got as a replica
	offset                  int
	feeds                   []*feed
	waits                   []*pendingWait
	// lag says how long a write takes to reach a replica.
	lag func() time.Duration
}

// A feed is a primary's link to one replica.
type feed struct {
	replica    *server
	log        []change // what the replica does not have yet
	acked      int
	attachedAt time.Duration
	// stalled is true while the replica is getting nothing, which it has since stalledAt.
	stalled   bool
	stalledAt time.Duration
	// seenBy are the clients that have been told of it.
	seenBy map[*client]bool
}

// A pendingWait is a WAIT that has no answer yet.
type pendingWait struct {
	offset, replicas int
	answer           func(replicas int64)
}

// replicationIDOf returns the nth replication id.
func replicationIDOf(n int) string { return fmt.Sprintf("%040x", n) }

func (s *server) describeReplication() []string {
	if s.isReplica {
		return []string{"role:slave", "connected_slaves:0"}
	}
	fields := []string{"role:master", fmt.Sprint("connected_slaves:", len(s.feeds))}
	for i, f := range s.feeds {
		var lag time.Duration
		if f.stalled {
			lag = s.loop.now - f.stalledAt
		}
		fields = append(fields, fmt.Sprintf("slave%d:state=online,lag=%d", i, lag/time.Second))
	}
	backlog := "0"
	if s.attachments > 0 || s.formerID != replicationIDOf(0) {
		backlog = "1"
	}
	return append(fields, "master_replid:"+s.replicationID, "master_replid2:"+s.formerID, "repl_backlog_active:"+backlog)
}

// propagate sends the replicas the keys that one command or script has written.
func (s *server) propagate(keys []string) {
	if len(keys) == 0 {
		return
	}
	s.offset += len(keys)
	for _, f := range s.feeds {
		for _, key := range keys {
			f.log = append(f.log, change{key, s.data[key]})
		}
		offset := s.offset
		s.loop.after(s.lag(), func() { s.replay(f, offset) })
	}
}

// replay gives a replica the log up to offset, which is the end of some script.
func (s *server) replay(f *feed, offset int) {
	if !slices.Contains(s.feeds, f) || f.stalled || offset <= f.acked {
		return
	}
	for _, c := range f.log[:offset-f.acked] {
		f.replica.data.Put(c.key, c.value)
	}
	f.log, f.acked = f.log[offset-f.acked:], offset
	s.answerWaits()
}

func (s *server) acknowledged(offset int) (replicas int) {
	for _, f := range s.feeds {
		if f.acked >= offset {
			replicas++
		}
	}
	return replicas
}

func (s *server) answerWaits() {
	s.waits = slices.DeleteFunc(s.waits, func(w *pendingWait) bool {
		got := s.acknowledged(w.offset)
		if got >= w.replicas {
			w.answer(int64(got))
		}
		return got >= w.replicas
	})
}

func (s *server) wait(replicas int, timeout time.Duration, answer func(replicas int64)) {
	w := &pendingWait{s.offset, replicas, answer}
	s.waits = append(s.waits, w)
	s.answerWaits()
	if !slices.Contains(s.waits, w) {
		return
	}
	s.loop.after(timeout, func() {
		if i := slices.Index(s.waits, w); i >= 0 {
			s.waits = slices.Delete(s.waits, i, i+1)
			answer(int64(s.acknowledged(w.offset)))
		}
	})
}

// attach makes r a replica that has all of s's data.
func (s *server) attach(r *server) {
	r.isReplica, r.feeds, r.data = true, nil, maps.Clone(s.data)
	r.received++
	s.feeds = append(s.feeds, &feed{replica: r, acked: s.offset, attachedAt: s.loop.now, seenBy: make(map[*client]bool)})
	s.attachments++
	s.answerWaits()
}

func (s *server) detach(f *feed) {
	s.feeds = slices.DeleteFunc(slices.Clone(s.feeds), func(other *feed) bool { return other == f })
}

func (s *server) stall(f *feed) { f.stalled, f.stalledAt = true, s.loop.now }
