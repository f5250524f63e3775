package redlatch

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"strings"

	"github.com/redlatch/redlatch/internal/store"
	redisstore "github.com/redlatch/redlatch/internal/store/redis"
)

const ticketPrefix = "redlatch1."

// A ticket is what Resume needs to take a holder's place. Earlier releases neither
// write nor read Was, and the fields from Resizable on.
type ticket struct {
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
}

func (tk ticket) checksum() string {
	text := fmt.Appendf(nil, "%x %s %d %d %x %x %d %d", tk.Key, tk.Mode, tk.Permits, tk.Limit, tk.Owner, tk.Was, tk.Token, tk.KeepMS)
	text = fmt.Appendf(text, " %t %d %d %t %d %d", tk.Resizable, tk.LeaseMS, tk.KeepUntilAgeMS, tk.Recorded, tk.Nodes, tk.Replicas)
	return fmt.Sprintf("%08x", crc32.ChecksumIEEE(text))
}

func (tk ticket) String() string {
	tk.Sum = tk.checksum()
	text, _ := json.Marshal(tk) // Nothing in a ticket can fail to be encoded.
	return ticketPrefix + base64.RawURLEncoding.EncodeToString(text)
}

func parseTicket(text string) (ticket, error) {
	var tk ticket
	encoded, ok := strings.CutPrefix(strings.TrimSpace(text), ticketPrefix)
	if !ok {
		return tk, fmt.Errorf("it does not start with %q", ticketPrefix)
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
