package redis

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redlatch/redlatch/internal/store"
)

// insideTag begins the word that may end a waiter's entry. Digests follow, with a dot between two.
// No script reads that far, in this release or an earlier one.
const insideTag = " inside:"

// Digest stands for an owner in a waiter's entry, which has no room for the spaces and commas of a leader's value.
func Digest(owner string) string {
	sum := sha256.Sum256([]byte(owner))
	return hex.EncodeToString(sum[:8])
}

// WaitInside has the client tell, in each queue that it joins, that it runs inside the holds of these owners.
func (s *Store) WaitInside(owners []string) {
	if len(owners) == 0 {
		return
	}
	digests := make([]string, len(owners))
	for i, owner := range owners {
		digests[i] = Digest(owner)
	}
	slices.Sort(digests)
	word := insideTag + strings.Join(slices.Compact(digests), ".")
	s.inside.Store(&word)
}

// parseWaiter reads an entry of the form '<mode> <lease> <flags> <count> <limit> <seq> <text>'.
func parseWaiter(owner, entry string, waited time.Duration) store.Waiter {
	words := strings.SplitN(entry, " ", 6)
	w := store.Waiter{Owner: owner, Mode: store.ParseMode(words[0]), Waited: waited}
	if len(words) < 6 {
		return w
	}
	if w.Mode == store.Semaphore {
		w.Permits, _ = strconv.Atoi(words[3]) // Only the scripts write these.
		w.Limit, _ = strconv.Atoi(words[4])
	}
	// An upgrade's text is an owner, whose label is escaped and so has no space.
	if _, digests, found := strings.Cut(words[5], insideTag); found {
		w.Inside = strings.Split(digests, ".")
	}
	return w
}
