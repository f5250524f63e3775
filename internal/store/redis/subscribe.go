package redis

import (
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

// parseGrant reads a message of the form "<seq> <ms> <owner>".
func parseGrant(message string) (store.Notice, bool) {
	first, rest, _ := strings.Cut(message, " ")
	second, owner, _ := strings.Cut(rest, " ")
	seq, seqErr := strconv.ParseInt(first, 10, 64)
	ms, msErr := strconv.ParseInt(second, 10, 64)
	return store.Notice{Kind: store.Granted, Owner: owner, Seq: seq, Lease: time.Duration(ms) * time.Millisecond}, seqErr == nil && msErr == nil
}
