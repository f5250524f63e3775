// Package protocol is what locks store in Redis: the names of their keys and
// channels, the scripts that change them, and the calls to those scripts.
package protocol

import (
	"errors"
	"slices"
	"strings"
)

// A Mode is a way of holding a lock.
type Mode string

// The modes, as the script spells them.
const (
	Mutex     Mode = "mutex"
	Read      Mode = "read"
	Write     Mode = "write"
	Semaphore Mode = "semaphore"
)

// Exclusive reports whether a holder in this mode is the only one.
func (m Mode) Exclusive() bool { return m == Mutex || m == Write }

func (m Mode) bit() uint32 { return 1 << slices.Index([]Mode{Mutex, Read, Write, Semaphore}, m) }

// A Lock is a key and a way of holding it.
type Lock struct {
	Key            string
	Mode           Mode
	Permits, Limit int // of a semaphore
}

const sideMark = "}:redlatch:"

// ErrInvalid is in the error of a call that only Redis could show to be wrong.
var ErrInvalid = errors.New("invalid")

// sharesSlot reports whether a cluster keeps key's side keys in its hash slot.
// With braces that form no hash tag it does not.
func sharesSlot(key string) bool {
	_, rest, _ := strings.Cut(key, "{")
	return !strings.ContainsAny(key, "{}") || strings.IndexByte(rest, '}') > 0
}

// CheckKey refuses a key that could be another lock's side key.
func CheckKey(key string) error {
	if strings.Contains(key, sideMark) {
		return errors.New(`a name must not contain "` + sideMark + `"`)
	}
	return nil
}

// stem begins the names of a lock's side keys and channels. It starts with the key
// so that an ACL pattern covers both, and is different for every key.
func stem(key string) string {
	if strings.Contains(key, "{") {
		return key + "{" + sideMark
	}
	return key + "{" + key + sideMark
}

func braced(key string) string {
	if strings.Contains(key, "{") {
		return key
	}
	return "{" + key + "}"
}

// openChannel is where Redisson, and we, say that the lock has come free.
func (l Lock) openChannel() string {
	if l.Mode == Read || l.Mode == Write {
		return "redisson_rwlock:" + braced(l.Key)
	}
	return "redisson_lock__channel:" + braced(l.Key)
}

// Channels returns those on which a change to the lock is announced. Listening
// on the second tells a release that the listener on the first is not Redisson.
func (l Lock) Channels() []string { return []string{l.openChannel(), stem(l.Key) + "news"} }

// GrantChannel is where owner's client is told that it has been granted the lock.
func (l Lock) GrantChannel(owner string) string { return stem(l.Key) + "grant:" + owner[:uuidLen] }
