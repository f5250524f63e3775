// Package protocol is what locks store in Redis: the names of their keys and
// channels, the scripts that change them, and the calls to those scripts.
package protocol

import (
	"errors"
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

// A Lock is a key and a way of holding it.
type Lock struct {
	Key            string
	Mode           Mode
	Permits, Limit int // of a semaphore
}

const sideMark = "}:redlatch:"

// CheckKey refuses a key whose side keys could not share its hash slot, or
// that could be another lock's side key.
func CheckKey(key string) error {
	if !strings.ContainsAny(key, "{}") {
		return nil
	}
	_, rest, _ := strings.Cut(key, "{")
	if strings.IndexByte(rest, '}') < 1 {
		return errors.New("braces in a name must form a hash tag, as in {user:7}:cart")
	}
	if IsSideKey(key) {
		return errors.New(`a name must not contain "` + sideMark + `"`)
	}
	return nil
}

// IsSideKey reports whether key has the form of one that is kept beside a lock.
func IsSideKey(key string) bool { return strings.Contains(key, sideMark) }

// stem begins the names of a lock's side keys and channels. It is in the key's
// hash slot, starts with the key so that an ACL pattern covers both, and is
// different for every key.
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

// LatchChannels returns those on which a change to a latch is announced.
func LatchChannels(key string) []string {
	return []string{"redisson_countdownlatch__channel__{" + key + "}"}
}
