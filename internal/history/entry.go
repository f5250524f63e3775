// Package history writes what happens to locks to logs in Redis, and reads it back.
package history

import (
	"net/url"
	"strconv"
	"time"
)

// An Entry is one thing that has happened to a lock.
type Entry struct {
	At               time.Time // set when it is read
	Type, Name, Kind string
	Owner, Label     string        // the holder's
	Held             time.Duration // for how long it had held the lock
	Reason           string
	ID               string // an owner string of the client that wrote it, which no other entry has
	Operator         string
}

// encode gives the entry as a URL's query, which has room for any bytes and for later fields.
// The keys are in order, so that "name" is never the first or the last.
func (e Entry) encode() string {
	fields := url.Values{"id": {e.ID}, "name": {e.Name}, "type": {e.Type}, "held": {strconv.FormatInt(e.Held.Milliseconds(), 10)}}
	for key, value := range map[string]string{"kind": e.Kind, "owner": e.Owner, "label": e.Label, "reason": e.Reason, "by": e.Operator} {
		if value != "" {
			fields.Set(key, value)
		}
	}
	return fields.Encode()
}

// markOf is what the entries about a lock, and no others, contain.
func markOf(name string) string { return "&name=" + url.QueryEscape(name) + "&" }

func decode(text string, at time.Time) Entry {
	fields, _ := url.ParseQuery(text) // What cannot be read is left out.
	held, _ := strconv.ParseInt(fields.Get("held"), 10, 64)
	return Entry{
		At: at, Type: fields.Get("type"), Name: fields.Get("name"), Kind: fields.Get("kind"), Owner: fields.Get("owner"),
		Label: fields.Get("label"), Held: time.Duration(held) * time.Millisecond, Reason: fields.Get("reason"),
		ID: fields.Get("id"), Operator: fields.Get("by"),
	}
}
