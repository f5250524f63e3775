package redis

import (
	"strconv"
	"strings"

	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/store"
)

// This file has the calls by which waiters find deadlocks.

// An AwaitedResult says who has a lock exclusively, and where to read what that holder waits for.
type AwaitedResult struct {
	store.Result
	Holder string // empty if the lock has no exclusive holder
	// ReportKey is that of the holder's client, or empty if it can have none.
	ReportKey string
	// Waits are those that a client of format 2 has stored beside the lock.
	Waits []StoredWait
}

// A StoredWait is a wait for the lock on Key. Round rises each time that it is stored.
type StoredWait struct {
	ID, Key string
	Round   int64
}

// A ReportResult is the answer to PutReport or GetReport.
type ReportResult struct {
	store.Result
	ServerTime int64 // in milliseconds
	Text       string
}

// Awaited reads a lock's exclusive holder.
func (s *Store) Awaited(key string, done func(AwaitedResult)) {
	s.newCall(op{verb: verbAwaited, owner: outsider(key, "")}, batch.Ask, func(r reply) {
		a := r.words
		result := AwaitedResult{Result: r.Result, Holder: a.text(1)}
		if prefix, known := prefixOf(key, result.Holder); known {
			result.ReportKey = reportOf(prefix, result.Holder)
		}
		for i := 2; i < len(a); i += 2 {
			if words := strings.SplitN(a.text(i+1), " ", 3); len(words) == 3 {
				round, _ := strconv.ParseInt(words[1], 10, 64) // A round that never rises confirms no cycle.
				result.Waits = append(result.Waits, StoredWait{ID: a.text(i), Round: round, Key: words[2]})
			}
		}
		done(result)
	}).send(0)
}

// PutReport keeps what a client holds and awaits for three seconds. An empty text removes it.
func (s *Store) PutReport(key, text string, done func(ReportResult)) {
	s.onReport(op{verb: verbPut, owner: outsider(key, ""), text: text}, done)
}

// GetReport reads a client's report, which is empty if it has none.
func (s *Store) GetReport(key string, done func(ReportResult)) {
	s.onReport(op{verb: verbGet, owner: outsider(key, "")}, done)
}

func (s *Store) onReport(o op, done func(ReportResult)) {
	s.newCall(o, batch.Ask, func(r reply) {
		done(ReportResult{Result: r.Result, ServerTime: r.words.number(1), Text: r.words.text(2)})
	}).send(0)
}
