package redis

import (
	"fmt"
	"hash/crc32"
	"strconv"
	"time"

	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/store"
)

// LogsOfAKind is among how many logs the names are divided, so that a busy lock pushes
// few others out of the history.
const LogsOfAKind = 16

// A LogKind says what a log is about. Remedies have logs of their own, where no number
// of holds can push them out.
type LogKind uint8

// The kinds of log.
const (
	Remedies LogKind = iota
	Holds
)

var logKinds = [...]struct {
	word string
	keep time.Duration
}{Remedies: {"remedies", 90 * 24 * time.Hour}, Holds: {"holds", 7 * 24 * time.Hour}}

// A Log is a part of the history of the locks under one prefix.
type Log struct {
	Prefix string
	Kind   LogKind
	Index  int
}

// LogOf returns the log that has a lock's entries of one kind.
func LogOf(prefix, name string, kind LogKind) Log {
	return Log{prefix, kind, int(crc32.ChecksumIEEE([]byte(name)) % LogsOfAKind)}
}

func (l Log) op(v verb, text string) op {
	key := fmt.Sprintf("%sredlatch:history:%s:%d", l.Prefix, logKinds[l.Kind].word, l.Index)
	return op{verb: v, owner: outsider(key, ""), lease: logKinds[l.Kind].keep, text: text}
}

// A LogEntry is one line of text, which is like no other.
type LogEntry struct {
	Text string
	// Ago says when it happened for Append, and At, by the server's clock, after Recall.
	Ago time.Duration
	At  time.Time
}

// A LogResult is the answer to a call on a log.
type LogResult struct {
	store.Result
	Entries []LogEntry // from Recall
	Last    int64      // from Append, for the next one
}

// Append adds entries to a log, in order and after those of the call that answered with last.
func (s *Store) Append(l Log, last int64, entries []LogEntry, done func(LogResult)) {
	text := strconv.AppendInt(nil, last, 10)
	for _, e := range entries {
		text = fmt.Appendf(text, "\n%d %s", e.Ago.Microseconds(), e.Text)
	}
	s.onLog(l.op(verbAppend, string(text)), func(r reply) {
		last, _ := strconv.ParseInt(r.words.text(1), 10, 64) // It is zero after a failure.
		done(LogResult{Result: r.Result, Last: last})
	})
}

// Recall reads those of a log's entries that contain a text.
func (s *Store) Recall(l Log, containing string, done func(LogResult)) {
	s.onLog(l.op(verbRecall, containing), func(r reply) {
		result := LogResult{Result: r.Result}
		for i := 1; r.Outcome == store.Done && i < len(r.words); i += 2 {
			at, _ := strconv.ParseFloat(r.words.text(i+1), 64) // It is a score.
			result.Entries = append(result.Entries, LogEntry{Text: r.words.text(i), At: time.UnixMicro(int64(at))})
		}
		done(result)
	})
}

func (s *Store) onLog(o op, done func(reply)) {
	c := s.newCall(o, batch.Ask, done)
	c.Long = true
	c.send(0)
}
