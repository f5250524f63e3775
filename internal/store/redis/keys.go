package redis

import (
	"errors"
	"strings"

	"github.com/redlatch/redlatch/internal/guard"
	"github.com/redlatch/redlatch/internal/store"
)

const sideMark = "}:redlatch:"

// sharesSlot reports whether a cluster keeps key's side keys in its hash slot.
// With braces that form no hash tag it does not.
func sharesSlot(key string) bool {
	_, rest, _ := strings.Cut(key, "{")
	return !strings.ContainsAny(key, "{}") || strings.IndexByte(rest, '}') > 0
}

// CheckKey refuses a key that could be another lock's side key, or a server's marker.
func CheckKey(key string) error {
	if _, rest, found := strings.Cut(key, guard.Name); found && (rest == "" || rest[0] == '{') {
		return errors.New(`a name must not end with "` + guard.Name + `", or have that before a brace`)
	}
	if strings.Contains(key, sideMark) {
		return errors.New(`a name must not contain "` + sideMark + `"`)
	}
	return nil
}

// stem begins the names of a lock's side keys and channels. It starts with the key
// so that an ACL pattern covers both, and is different for every key.
func stem(key string) string { return sideKey(key, "") }

// sideKey returns the stem and an ending, in one allocation.
func sideKey(key, ending string) string {
	if strings.Contains(key, "{") {
		return key + "{" + sideMark + ending
	}
	return key + "{" + key + sideMark + ending
}

// SideKeys is a pattern for the side keys of every lock.
const SideKeys = "*" + sideMark + "*"

// LockOfOutcome returns the key of the lock whose success or failure a side key has, if it has one.
func LockOfOutcome(side string) (key string, ok bool) {
	key = side[:max(strings.LastIndexByte(side, '{'), 0)]
	return key, side == stem(key)+"result" || side == stem(key)+"failure"
}

func braced(key string) string {
	if strings.Contains(key, "{") {
		return key
	}
	return "{" + key + "}"
}

// Channels returns those on which a change to a lock is announced. The first is where
// Redisson, and we, say that it has come free. Listening on the second tells a release
// that the listener on the first is not Redisson.
func Channels(key string, mode store.Mode) []string {
	open := "redisson_lock__channel:"
	if mode.ReadWrite() {
		open = "redisson_rwlock:"
	}
	return []string{open + braced(key), stem(key) + "news"}
}

// GateOf returns the key of the mutex that a lock's upgradeable readers take in turn.
func GateOf(key string) string { return stem(key) + "upgradeable" }

// Leftovers returns the keys that can outlast a lock's last Unlock.
func Leftovers(key string) []string {
	return []string{key, stem(key) + "records", stem(key) + "result", stem(key) + "failure", stem(key) + "large", tokenCounter(key)}
}

func tokenCounter(key string) string { return "redisson_lock_token:" + braced(key) }

// mailboxOf returns the channel, and the key, on which a client hears that a hold of its is revoked or removed.
// It begins with the client's prefix, so that an ACL pattern for that covers it.
func mailboxOf(prefix, owner string) string { return prefix + "redlatch:client:" + owner[:uuidLen] }

// grantChannel is where owner's client is told that it has been granted a lock.
func grantChannel(key, owner string) string { return stem(key) + "grant:" + owner[:uuidLen] }

// reportOf returns the key of what owner's client holds and awaits.
func reportOf(prefix, owner string) string { return prefix + "redlatch:waits:" + owner[:uuidLen] }
