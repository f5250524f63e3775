package redis

import (
	"crypto/rand"
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redlatch/redlatch/internal/store"
)

// An owner is <client uuid>:<serial>:<pid>@<host>. It may go on with |0|<label>. A leader's
// goes on with |<token>|<value>, and a lock that is kept after Unlock with :kept.
//
// Earlier releases take any digits for a serial, so it has room for traits. It is a 0, then the
// lease and the watchdog's in units of leaseUnit and the length of the client's prefix, each
// after its number of digits, and then a count. That begins with a 0 if the client keeps to grace periods.
var (
	ownerForm   = regexp.MustCompile(`(?s)^[0-9a-f-]{36}:(\d+):(\d+)@([\w.-]*)(?:\|(\d+)\|(.*)|(:kept))?$`)
	anyOwner    = regexp.MustCompile(`^[[:xdigit:]]{8}(-[[:xdigit:]]+){4}:`) // as OWNER in main.lua
	ownerID     = regexp.MustCompile(`^[^:]*:\d+`)                           // as idOf in once.lua
	unsafeInDNS = regexp.MustCompile(`[^\w.-]`)
)

const (
	uuidLen   = 36
	leaseUnit = 100 * time.Millisecond
)

// Owners makes the owner strings of one client.
type Owners struct {
	uuid, process string
	prefix        string
	guarded       bool
	serial        atomic.Int64
}

// NewOwners returns a source of owners that no other will ever repeat.
func NewOwners(pid int, host, prefix string, guarded bool) *Owners {
	var b [16]byte
	_, _ = rand.Read(b[:]) // never fails
	b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80
	return OwnersOf(fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:]), pid, host, prefix, guarded)
}

// OwnersOf returns the owners of the client with the given UUID.
func OwnersOf(uuid string, pid int, host, prefix string, guarded bool) *Owners {
	return &Owners{uuid: uuid, prefix: prefix, guarded: guarded, process: fmt.Sprintf(":%d@%s", pid, unsafeInDNS.ReplaceAllString(host, "_"))}
}

// Mailbox is the channel of the client whose owners these are.
func (o *Owners) Mailbox() string { return mailboxOf(o.prefix, o.uuid) }

// ReportKey is where that client says what it holds and awaits.
func (o *Owners) ReportKey() string { return reportOf(o.prefix, o.uuid) }

// Next returns a new owner.
func (o *Owners) Next(t store.Traits) string {
	name := append(append(make([]byte, 0, 128), o.uuid...), ":0"...)
	for _, n := range [...]int64{int64(t.Lease / leaseUnit), int64((t.Renewal + leaseUnit - 1) / leaseUnit), int64(len(o.prefix))} {
		at := len(name)
		name = strconv.AppendInt(append(name, 0), n, 10)
		name[at] = byte('0' + len(name) - at - 1)
	}
	if o.guarded {
		name = append(name, '0')
	}
	name = append(strconv.AppendInt(name, o.serial.Add(1), 10), o.process...)
	if t.Token > 0 {
		name = fmt.Appendf(name, "|%d|%s", t.Token, t.Value)
	} else if t.Label != "" {
		name = fmt.Appendf(name, "|0|%s", url.QueryEscape(t.Label))
	}
	return string(name)
}

// OwnerInfo is what an owner string tells. It is zero for another library's.
type OwnerInfo struct {
	Host string
	PID  int
	Kept bool
	store.Traits
	// Current is false for an earlier release's owner, which tells no lease and has no mailbox.
	Current bool
	// Guarded is true if its client keeps to grace periods.
	Guarded   bool
	prefixLen int
}

// IsOwner reports whether name could be a holder's, of this library or another. A lock's hash has other
// fields too, which a call about a holder must not name: its mode, and a writer's owner with an ending.
func IsOwner(name string) bool {
	isWriterField := strings.HasSuffix(name, ":write") && ParseOwner(name).Token == 0 // A leader's value may end so.
	return anyOwner.MatchString(name) && !isWriterField
}

// IDOf returns the start of an owner, up to its serial. That is short, and no other owner has it.
func IDOf(owner string) string { return ownerID.FindString(owner) }

// isOurs reports whether an owner is this library's and not Redisson's.
func isOurs(owner string) bool { return strings.Contains(owner, "@") }

// ParseOwner reads an owner string.
func ParseOwner(owner string) OwnerInfo {
	m := ownerForm.FindStringSubmatch(owner)
	if m == nil {
		return OwnerInfo{}
	}
	info := OwnerInfo{Host: m[3], Kept: m[6] != ""}
	info.PID, _ = strconv.Atoi(m[2])
	info.Token, _ = strconv.ParseInt(m[4], 10, 64)
	if info.Token > 0 {
		info.Value = m[5]
	} else {
		info.Label, _ = url.QueryUnescape(m[5])
	}

	var numbers [3]int
	digits, current := strings.CutPrefix(m[1], "0")
	for i := range numbers {
		if !current || digits == "" || len(digits) <= int(digits[0]-'0') {
			return info
		}
		end := 1 + int(digits[0]-'0')
		numbers[i], _ = strconv.Atoi(digits[1:end])
		digits = digits[end:]
	}
	info.Lease, info.Renewal = time.Duration(numbers[0])*leaseUnit, time.Duration(numbers[1])*leaseUnit
	info.Current, info.Guarded, info.prefixLen = true, strings.HasPrefix(digits, "0"), numbers[2]
	return info
}
