package redis

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/store"
)

// A Wait is one call that waits for a lock while its caller holds others.
type Wait struct {
	ID string // it has no spaces
	// Began is a server's time in milliseconds. It only puts waits in an order that all agree on.
	Began int64
	// Round rises each time that the wait is published, which shows that it goes on.
	Round int64
	Key   string
}

// An AwaitedResult says what a lock's exclusive holder waits for.
type AwaitedResult struct {
	store.Result
	ServerTime int64
	Holder     string // empty if the lock has no exclusive holder
	Waits      []Wait
}

// PublishWait records for three seconds that w waits under a holder. With no Key, it removes that.
func (s *Store) PublishWait(under *store.Owner, w Wait) {
	o := op{verb: verbAwait, owner: outsider(under.Key, under.Name), text: w.ID}
	if w.Key != "" {
		o.text = fmt.Sprint(w.ID, " ", w.Began, " ", w.Round, " ", w.Key)
	}
	s.newCall(o, batch.Ask, nil).send(0)
}

// Awaited reads the waits under a lock's exclusive holder.
func (s *Store) Awaited(key string, done func(AwaitedResult)) {
	s.newCall(op{verb: verbAwaited, owner: outsider(key, "")}, batch.Ask, func(r reply) {
		a := r.words
		result := AwaitedResult{Result: r.Result, ServerTime: a.number(1), Holder: a.text(2)}
		for i := 3; i < len(a); i += 2 {
			if words := strings.SplitN(a.text(i+1), " ", 3); len(words) == 3 {
				w := Wait{ID: a.text(i), Key: words[2]}
				w.Began, _ = strconv.ParseInt(words[0], 10, 64) // Only PublishWait writes these.
				w.Round, _ = strconv.ParseInt(words[1], 10, 64)
				result.Waits = append(result.Waits, w)
			}
		}
		done(result)
	}).send(0)
}
