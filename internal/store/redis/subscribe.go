package redis

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redlatch/redlatch/internal/pubsub"
	"github.com/redlatch/redlatch/internal/store"
)

// A Hub keeps subscriptions, as pubsub.Hub does.
type Hub interface {
	Listen(key string, channels []string, l pubsub.Listener) (stop func())
}

// Subscribe implements store.Store.
func (s *Store) Subscribe(t store.Topic, notify func(store.Notice)) (stop func()) {
	if s.hub == nil {
		return func() {}
	}
	if t.Mailbox {
		return s.hub.Listen(t.Channel, []string{t.Channel}, mailListener{s, t.Channel, notify})
	}
	l, channels := listener{notify: notify}, []string{t.Channel}
	if t.Channel == "" {
		channels = Channels(t.SeenKey, t.Mode)
	}
	if t.Owner != "" {
		l.grants = grantChannel(t.SeenKey, t.Owner)
		channels = append(channels, l.grants)
	}
	return s.hub.Listen(t.Key, channels, l)
}

// A listener turns what a hub hears into notices.
type listener struct {
	notify func(store.Notice)
	grants string // the channel of grant messages, if those are wanted
}

func (l listener) Live(live bool) {
	if live {
		l.notify(store.Notice{Kind: store.SubscriptionUp})
	} else {
		l.notify(store.Notice{Kind: store.SubscriptionDown})
	}
}

func (l listener) Message(channel, payload string) {
	if channel != l.grants {
		l.notify(store.Notice{Kind: store.Freed})
	} else if grant, ok := parseGrant(payload); ok {
		l.notify(grant)
	}
}

// parseGrant reads a message of the form "<seq> <ms> <owner>", which may go on with
// " <first token> <last token>".
func parseGrant(message string) (n store.Notice, ok bool) {
	words := slices.AppendSeq(make([]string, 0, 5), strings.FieldsSeq(message))
	ok = len(words) == 3 || len(words) == 5
	if !ok {
		return n, false
	}
	number := func(i int) int64 {
		value, err := strconv.ParseInt(words[i], 10, 64)
		ok = ok && err == nil
		return value
	}
	n = store.Notice{Kind: store.Granted, Seq: number(0), Lease: time.Duration(number(1)) * time.Millisecond, Owner: words[2]}
	if len(words) == 5 {
		n.Tokens = store.Tokens{Token: number(3), LastToken: number(4)}
	}
	return n, ok
}
