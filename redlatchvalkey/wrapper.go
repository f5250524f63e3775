package redlatchvalkey

import (
	"context"
	"reflect"

	"github.com/valkey-io/valkey-go"

	"github.com/redlatch/redlatch/internal/driver"
)

// isWrapper reports whether client is of a type that valkey-go does not declare.
func isWrapper(client valkey.Client) bool {
	t := reflect.TypeOf(client)
	return t.Kind() != reflect.Pointer || t.Elem().PkgPath() != reflect.TypeFor[valkey.ClientOption]().PkgPath()
}

// unevenKeysError is driver.ErrChangesKeys for a client that is not a cluster's.
type unevenKeysError struct{}

func (unevenKeysError) Error() string {
	return "a wrapper of the valkey-go client changes keys in only one of DoMulti and Dedicate"
}
func (unevenKeysError) Unwrap() error { return driver.ErrChangesKeys }

// Admit implements driver.Node. It refuses a wrapper that changes keys on only some of the ways to the
// server, since two clients in that wrapper could then lock different keys for one name. On a cluster, calls go
// to the nodes' clients, which a wrapper may leave as they are. Elsewhere, earlier releases use Dedicate.
func (n *node) Admit(ctx context.Context, key string) error {
	if !n.wrapped || n.keysAgree.Load() {
		return nil
	}
	const echo = "return KEYS[1]"
	ctx, cancel := context.WithTimeout(ctx, silence)
	defer cancel()
	ours, other := driver.NewCommand("eval", echo, 1, key), driver.NewCommand("eval", echo, 1, key)
	n.Exchange(ctx, ours)
	if ours.Err != nil {
		return ours.Err
	}
	var refusal error = unevenKeysError{}
	if n.cluster == nil {
		n.sendDedicated(ctx, other)
	} else {
		whole := n.cluster.client
		n.record(ctx, other, whole.Do(ctx, whole.B().Arbitrary("eval", echo, "1").Keys(key).Build()))
		refusal = driver.ErrChangesKeys
	}
	// The key as the locks send it is allowed, so one that is forbidden is another.
	if other.Err != nil && !driver.Forbidden(other.Err) {
		return other.Err
	}
	if other.Text() != ours.Text() {
		return driver.Lasting("%w: give the locks a client without it", refusal)
	}
	n.keysAgree.Store(true)
	return nil
}
