package redis

import (
	"crypto/rand"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
)

// An owner is <client uuid>:<serial>:<pid>@<host>. A leader's goes on with
// |<token>|<value>, and a lock that is kept after Unlock with :kept.
var (
	ownerForm   = regexp.MustCompile(`(?s)^[0-9a-f-]{36}:\d+:(\d+)@([\w.-]*)(?:\|(\d+)\|(.*)|:kept)?$`)
	unsafeInDNS = regexp.MustCompile(`[^\w.-]`)
)

const uuidLen = 36

// Owners makes the owner strings of one client.
type Owners struct {
	uuid, process string
	serial        atomic.Int64
}

// NewOwners returns a source of owners that no other will ever repeat.
func NewOwners() *Owners {
	var b [16]byte
	_, _ = rand.Read(b[:]) // never fails
	b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80
	host, _ := os.Hostname() // only for people to read
	return OwnersOf(fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:]), os.Getpid(), host)
}

// OwnersOf returns the owners of the client with the given UUID.
func OwnersOf(uuid string, pid int, host string) *Owners {
	return &Owners{uuid: uuid, process: fmt.Sprintf(":%d@%s", pid, unsafeInDNS.ReplaceAllString(host, "_"))}
}

// Next returns a new owner.
func (o *Owners) Next() string {
	return o.uuid + ":" + strconv.FormatInt(o.serial.Add(1), 10) + o.process
}

// NextLeader returns a new owner that shows a term's token and value.
func (o *Owners) NextLeader(token int64, value string) string {
	return o.Next() + "|" + strconv.FormatInt(token, 10) + "|" + value
}

// OwnerInfo is what an owner string tells. It is zero for another library's.
type OwnerInfo struct {
	Host  string
	PID   int
	Token int64 // above zero for a leader
	Value string
}

// isOurs reports whether an owner is this library's and not Redisson's.
func isOurs(owner string) bool { return strings.Contains(owner, "@") }

// ParseOwner reads an owner string.
func ParseOwner(owner string) OwnerInfo {
	m := ownerForm.FindStringSubmatch(owner)
	if m == nil {
		return OwnerInfo{}
	}
	pid, _ := strconv.Atoi(m[1])
	token, _ := strconv.ParseInt(m[3], 10, 64)
	return OwnerInfo{Host: m[2], PID: pid, Token: token, Value: m[4]}
}
