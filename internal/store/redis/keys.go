package redis

import (
	"errors"
	"strings"

	"github.com/redlatch/redlatch/internal/store"
)

const sideMark = "}:redlatch:"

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

// grantChannel is where owner's client is told that it has been granted a lock.
func grantChannel(key, owner string) string { return stem(key) + "grant:" + owner[:uuidLen] }
