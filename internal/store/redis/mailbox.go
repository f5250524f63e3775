package redis

import (
	"strconv"
	"strings"

	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/store"
)

// prefixOf returns the prefix of the client that holds the lock on key, which need not be this one's.
// It is not known for a holder whose client has no mailbox, or that is only kept.
func prefixOf(key, holder string) (prefix string, known bool) {
	info := ParseOwner(holder)
	if !info.Current || info.Kept || info.prefixLen >= len(key) {
		return "", false
	}
	return key[:info.prefixLen], true
}

// alert tells a holder's client to look at its hold, and then calls done. If this fails, the
// holder hears at its next renewal.
func (s *Store) alert(key, holder string, done func()) {
	prefix, known := prefixOf(key, holder)
	if !known {
		done()
		return
	}
	shortName, _, _ := strings.Cut(holder, "|")
	o := op{verb: verbPost, owner: outsider(mailboxOf(prefix, holder), ""), text: shortName + " " + key}
	s.newCall(o, batch.Ask, func(reply) { done() }).send(0)
}

// A mailListener passes on the messages of a client's mailbox.
type mailListener struct {
	store   *Store
	mailbox string
	notify  func(store.Notice)
}

// Live collects what was posted just before the subscription came up.
func (l mailListener) Live(live bool) {
	if live {
		l.collect(0)
	}
}

func (l mailListener) collect(skip int) {
	const page = 256 // as in mail.lua
	l.store.newCall(op{verb: verbCollect, owner: outsider(l.mailbox, ""), text: strconv.Itoa(skip)}, batch.Ask, func(r reply) {
		for i := 1; r.Outcome == store.Done && i < len(r.words); i++ {
			l.Message(l.mailbox, r.words.text(i))
		}
		if len(r.words) > page {
			l.collect(skip + page)
		}
	}).send(0)
}

func (l mailListener) Message(_, payload string) {
	if owner, key, ok := strings.Cut(payload, " "); ok && owner != "" {
		l.notify(store.Notice{Kind: store.Alerted, Owner: owner, Key: key})
	}
}
