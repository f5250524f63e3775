package redlatch

import (
	"context"
	"time"
)

// A RecordType says what a [Record] is about.
type RecordType string

// Breaks, revocations and the command's forget are always recorded, and the rest by a Client that has [WithHistory].
const (
	RecordBreak    RecordType = "break"
	RecordRevoke   RecordType = "revoke"
	RecordGrant    RecordType = "grant"
	RecordRelease  RecordType = "release"
	RecordLoss     RecordType = "loss"
	RecordTransfer RecordType = "transfer" // the holder has passed the lock to a ticket
	RecordForget   RecordType = "forget"   // a [Once] has forgotten the holder's run
)

// A Record is one thing that has happened to a lock.
type Record struct {
	Time time.Time // by Redis's clock
	Type RecordType
	Name string
	Kind Kind
	// Holder is whom it happened to, and Held for how long that one had had the lock, if known.
	Holder Holder
	Held   time.Duration
	// By is the process that has recorded it, with the name from [WithOperator] as its Label.
	By Holder
	// Reason is that of a break or a revocation, or the cause of a loss.
	Reason string
}

// History returns what has been recorded about a lock, or about all if name is empty, oldest
// first. It has only what Clients with the same prefix have recorded.
//
// It is a help to people, and no audit delivery. It is bounded in length and age, an entry that
// cannot be stored is dropped, and a holder that dies records no loss.
func (c *Client) History(ctx context.Context, name string) ([]Record, error) {
	if _, err := c.key(name); err != nil && name != "" {
		return nil, err
	}
	entries, err := c.client.History(ctx, name)
	var records []Record
	for _, e := range entries {
		holder, by := newHolder(e.Owner), newHolder(e.ID)
		holder.Label, by.Label = e.Label, e.Operator
		records = append(records, Record{
			Time: e.At, Type: RecordType(e.Type), Name: e.Name, Kind: Kind(e.Kind), Holder: holder, Held: e.Held, By: by, Reason: e.Reason,
		})
	}
	return records, export(err)
}
