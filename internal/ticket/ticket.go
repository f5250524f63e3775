// Package ticket is the text with which a hold passes to another process.
package ticket

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"strings"
	"time"

	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/store"
	redisstore "github.com/redlatch/redlatch/internal/store/redis"
)

const prefix = "redlatch1."

// A Ticket is what Resume needs to take a holder's place. One of format 1 has neither Was
// nor the fields from Resizable on.
type Ticket struct {
	Key       []byte `json:"key"` // bytes, since a name need not be UTF-8
	Mode      string `json:"mode"`
	Permits   int32  `json:"permits,omitempty"`
	Limit     int32  `json:"limit,omitempty"`
	Owner     []byte `json:"owner"`
	Was       []byte `json:"was,omitempty"` // the owner before the transfer
	Token     int64  `json:"token,omitempty"`
	KeepMS    int64  `json:"keep_ms,omitempty"` // what is left of MinHold
	Resizable bool   `json:"resizable,omitempty"`
	LeaseMS   int64  `json:"lease_ms,omitempty"` // what the hold was taken for
	// KeepUntilAgeMS is the holder's age in Redis at which MinHold is over, if that is known.
	KeepUntilAgeMS int64 `json:"keep_until_age_ms,omitempty"`
	Recorded       bool  `json:"recorded,omitempty"` // its grant is in the history
	// Nodes is the size of its quorum, and Replicas what WithReplicas required, if there was either.
	Nodes    int    `json:"nodes,omitempty"`
	Replicas int    `json:"replicas,omitempty"`
	Sum      string `json:"sum,omitempty"` // against damage, and not against forgery
	// Upgradeable is left out of Sum, so that a client of format 2 can resume the ticket as a plain read.
	Upgradeable bool `json:"upgradeable,omitempty"`
}

func (tk Ticket) checksum() string {
	text := fmt.Appendf(nil, "%x %s %d %d %x %x %d %d", tk.Key, tk.Mode, tk.Permits, tk.Limit, tk.Owner, tk.Was, tk.Token, tk.KeepMS)
	text = fmt.Appendf(text, " %t %d %d %t %d %d", tk.Resizable, tk.LeaseMS, tk.KeepUntilAgeMS, tk.Recorded, tk.Nodes, tk.Replicas)
	return fmt.Sprintf("%08x", crc32.ChecksumIEEE(text))
}

func (tk Ticket) String() string {
	tk.Sum = tk.checksum()
	text, _ := json.Marshal(tk) // Nothing in a ticket can fail to be encoded.
	return prefix + base64.RawURLEncoding.EncodeToString(text)
}

// Parse reads a ticket, which anybody may have written.
func Parse(text string) (Ticket, error) {
	var tk Ticket
	encoded, ok := strings.CutPrefix(strings.TrimSpace(text), prefix)
	if !ok {
		return tk, fmt.Errorf("it does not start with %q", prefix)
	}
	decoded, err := base64.RawURLEncoding.DecodeString(encoded)
	if err == nil {
		err = json.Unmarshal(decoded, &tk)
	}
	switch {
	case err != nil:
		return tk, err
	case store.ParseMode(tk.Mode) == 0 || redisstore.ParseOwner(string(tk.Owner)).PID == 0 || tk.Permits < 0 || tk.Limit < 0,
		!redisstore.IsOwner(string(tk.Owner)) || tk.Was != nil && !redisstore.IsOwner(string(tk.Was)):
		return tk, errors.New("it names no hold")
	case (tk.Sum != "" || tk.Was != nil) && tk.Sum != tk.checksum():
		return tk, errors.New("it has been damaged")
	}
	return tk, nil
}

// Of returns the Ticket for a hold that the core has transferred.
func Of(t *core.Ticket) Ticket {
	return Ticket{
		Key: []byte(t.Owner.Key), Mode: t.Owner.Mode.String(), Permits: t.Owner.Permits, Limit: t.Owner.Limit,
		Resizable: t.Owner.Resizable, Upgradeable: t.Owner.Upgradeable, Owner: []byte(t.Owner.Name), Was: []byte(t.Was),
		Token: t.Token, KeepMS: t.Keep.Milliseconds(), LeaseMS: t.Lease.Milliseconds(),
	}
}

// Holder returns the ticket's owner in Redis.
func (tk Ticket) Holder() *store.Owner {
	lock := store.Lock{Key: string(tk.Key), Mode: store.ParseMode(tk.Mode), Permits: tk.Permits, Limit: tk.Limit, Resizable: tk.Resizable}
	lock.Upgradeable = tk.Upgradeable && lock.Mode == store.Read
	return &store.Owner{Lock: lock, Name: string(tk.Owner)}
}

// Lease is what the hold was taken for, or zero if the ticket does not say.
func (tk Ticket) Lease() time.Duration { return millis(tk.LeaseMS) }

// MinHoldLeft is what is left of the hold's MinHold when its holder has the given age in Redis.
func (tk Ticket) MinHoldLeft(age time.Duration) time.Duration {
	if tk.KeepUntilAgeMS == 0 {
		return millis(tk.KeepMS)
	}
	return min(millis(tk.KeepMS), max(millis(tk.KeepUntilAgeMS)-age, 0))
}

func millis(ms int64) time.Duration {
	return time.Duration(min(max(ms, 0), core.MaxLease.Milliseconds())) * time.Millisecond
}
