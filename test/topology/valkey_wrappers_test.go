package topology

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/valkey-io/valkey-go"

	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
	"github.com/redlatch/redlatch/test/valkeybed"
)

// A renaming client puts a prefix before the key of a script, but not on its nodes' clients.
type renaming struct{ valkey.Client }

func (r renaming) Do(ctx context.Context, command valkey.Completed) valkey.ValkeyResult {
	if words := command.Commands(); words[0] == "eval" {
		command = r.B().Arbitrary(words[:3]...).Keys("app:" + words[3]).Build()
	}
	return r.Client.Do(ctx, command)
}

func TestValkeyGoClusterClientThatChangesKeysIsRefused(t *testing.T) {
	t.Parallel()
	client := valkeybed.New(t, valkey.ClientOption{InitAddress: testbed.StartCluster(t, 0).Addrs})
	invalid(t, onValkeyGo(t, renaming{client}).Mutex("x"), "changes keys")
}

// prefixKeys puts a prefix before the keys of scripts, and of GET.
func prefixKeys(b valkey.Builder, commands []valkey.Completed) []valkey.Completed {
	rebuilt := make([]valkey.Completed, len(commands))
	for i, command := range commands {
		words, keys := slices.Clone(command.Commands()), []string(nil)
		if strings.HasPrefix(words[0], "eval") {
			n, _ := strconv.Atoi(words[2])
			keys = words[3 : 3+n]
		} else if words[0] == "get" {
			keys = words[1:]
		}
		for j := range keys {
			keys[j] = "app:" + keys[j]
		}
		rebuilt[i] = b.Arbitrary(words...).Build()
	}
	return rebuilt
}

// A prefixing client changes keys in pipelines, and with everywhere also on dedicated connections.
type prefixing struct {
	valkey.Client
	everywhere bool
}

func (p prefixing) DoMulti(ctx context.Context, commands ...valkey.Completed) []valkey.ValkeyResult {
	return p.Client.DoMulti(ctx, prefixKeys(p.B(), commands)...)
}

func (p prefixing) Dedicate() (valkey.DedicatedClient, func()) {
	conn, release := p.Client.Dedicate()
	if p.everywhere {
		conn = prefixingConn{conn}
	}
	return conn, release
}

type prefixingConn struct{ valkey.DedicatedClient }

func (p prefixingConn) DoMulti(ctx context.Context, commands ...valkey.Completed) []valkey.ValkeyResult {
	return p.DedicatedClient.DoMulti(ctx, prefixKeys(p.B(), commands)...)
}

func TestValkeyGoWrapperChangesKeysEverywhereOrIsRefused(t *testing.T) {
	t.Parallel()
	s := testbed.Start(t)
	s.Mark("app:")
	client := valkeybed.New(t, valkeybed.Like(s.Client()))
	invalid(t, onValkeyGo(t, prefixing{client, false}).Mutex("x"), "changes keys", "Dedicate")

	locktest.Lock(t, t.Context(), onValkeyGo(t, prefixing{client, true}).Mutex("x"))
	locktest.Busy(t, locktest.New(t, s.Client()).Mutex("app:x"))
}

// A splitting client sends WAIT and what follows it on another connection, as valkey-go does when a
// connection's lifetime ends under a pipeline.
type splitting struct {
	valkey.Client
	other valkey.Client
}

func (s splitting) DoMulti(ctx context.Context, commands ...valkey.Completed) []valkey.ValkeyResult {
	at := slices.IndexFunc(commands, func(c valkey.Completed) bool { return c.Commands()[0] == "wait" })
	if at < 0 {
		return s.Client.DoMulti(ctx, commands...)
	}
	return slices.Concat(s.Client.DoMulti(ctx, commands[:at]...), s.other.DoMulti(ctx, commands[at:]...))
}

func TestValkeyGoDoesNotBelieveAWAITOnAnotherConnection(t *testing.T) {
	options := valkeybed.Like(replicated(t).Primary.Client())
	c := onValkeyGo(t, splitting{valkeybed.New(t, options), valkeybed.New(t, options)})
	unavailable(t, c.Mutex("x"), "two connections")
}
