package goredis

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/redis/go-redis/v9"
)

const (
	// maxWrappers ends the search through wrappers that embed each other in a circle.
	maxWrappers = 32
	// fieldDepth is how far the fields of a wrapper that embeds no client are searched.
	fieldDepth = 2
)

var (
	universalClient = reflect.TypeFor[redis.UniversalClient]()
	goRedis         = universalClient.PkgPath()
)

// These clients go by their names, since older versions of go-redis do not have them.
const (
	multiDB       = "MultiDBClient"
	autoPipeliner = "AutoPipeliner"
)

// kindOf returns the name of the go-redis type that t points to, if it does.
func kindOf(t reflect.Type) string {
	if t.Kind() == reflect.Pointer && t.Elem().PkgPath() == goRedis {
		return t.Elem().Name()
	}
	return ""
}

// A client is the application's go-redis client. Commands go through the client as
// it was given, so that its wrappers and hooks see them.
type client struct {
	redis.UniversalClient

	plain   *redis.Client // what it wraps or is, if that is known to be one
	cluster router        // likewise
}

// A router is a cluster client, or a wrapper that passes on these of its methods.
type router interface {
	MasterForKey(ctx context.Context, key string) (*redis.Client, error)
	ForEachMaster(ctx context.Context, fn func(context.Context, *redis.Client) error) error
	ReloadState(ctx context.Context)
}

// newClient refuses a client that cannot be made to send a batch of commands to
// one server, on one connection. It does no I/O.
func newClient(rdb redis.UniversalClient) (client, error) {
	c := client{UniversalClient: rdb}
	inner := unwrap(reflect.ValueOf(rdb))
	if !inner.IsValid() {
		return c, errors.New("the Redis client is nil")
	}
	// An embedded field may be unexported, and then gives out only its address.
	switch kind := kindOf(inner.Type()); {
	case kind == "Ring" || kind == multiDB:
		return c, movesKeys(kind)
	case kind == autoPipeliner:
		return c, errors.New("an AutoPipeliner cannot wait for replicas: pass the client that it wraps")
	case inner.Type() == reflect.TypeFor[*redis.ClusterClient]():
		c.cluster = (*redis.ClusterClient)(inner.UnsafePointer())
	case inner.Type() == reflect.TypeFor[*redis.Client]():
		c.plain = (*redis.Client)(inner.UnsafePointer())
	default:
		// It passes the trial below, since it uses one server at a time.
		if contains(inner, multiDB, fieldDepth) {
			return c, movesKeys(multiDB)
		}
	}
	if own, ok := rdb.(router); ok {
		c.cluster = own
	}
	if c.cluster != nil {
		return c, nil
	}
	// A wrapper may hide any client. Only one for a single server can start a
	// transaction without a key, and under a context that has ended it sends nothing.
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	if err := rdb.Watch(ended, func(*redis.Tx) error { return nil }); err != nil && !errors.Is(err, context.Canceled) {
		return c, fmt.Errorf("a %T does not send all keys to one server, which could give a lock two holders: "+
			"pass the client that it wraps (%w)", rdb, err)
	}
	return c, nil
}

func movesKeys(client string) error {
	return fmt.Errorf("a *redis.%s moves keys when a server fails, which would give a lock two holders: "+
		"pass a client for one server, a Sentinel group or a cluster", client)
}

// contains reports whether v leads to a go-redis client of a kind, through depth structs at most.
func contains(v reflect.Value, wanted string, depth int) bool {
	if v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	if v.IsValid() && kindOf(v.Type()) == wanted {
		return !v.IsNil()
	}
	v = reflect.Indirect(v)
	if v.Kind() != reflect.Struct || depth == 0 || v.Type().PkgPath() == goRedis {
		return false
	}
	for i := range v.NumField() {
		if contains(v.Field(i), wanted, depth-1) {
			return true
		}
	}
	return false
}

// unwrap follows embedded clients to the innermost one. The result is not valid if
// that is nil.
func unwrap(v reflect.Value) reflect.Value {
	for range maxWrappers {
		if v.Kind() == reflect.Interface {
			v = v.Elem()
		}
		wrapper := reflect.Indirect(v)
		if !wrapper.IsValid() {
			return wrapper
		}
		inner, wraps := embeddedClient(wrapper)
		if !wraps {
			break
		}
		v = inner
	}
	return v
}

func embeddedClient(wrapper reflect.Value) (reflect.Value, bool) {
	if wrapper.Kind() != reflect.Struct {
		return wrapper, false
	}
	for i := range wrapper.NumField() {
		if field := wrapper.Type().Field(i); field.Anonymous && field.Type.Implements(universalClient) {
			return wrapper.Field(i), true
		}
	}
	return wrapper, false
}

// name is the server's address, for error messages.
func (c client) name() string {
	if c.plain != nil {
		return c.plain.Options().Addr
	} else if cluster, ok := c.cluster.(interface{ Options() *redis.ClusterOptions }); ok {
		return fmt.Sprint(cluster.Options().Addrs)
	}
	return fmt.Sprintf("%T", c.UniversalClient)
}

// pipeline writes commands on one connection, and leaves each its own result. Even a
// lone one goes as a pipeline: go-redis 9.24 keeps a pool apart for those, which the
// application's blocking commands do not use up, and a hook that treats pipelines
// and single commands differently then treats all of ours alike.
func (c client) pipeline(ctx context.Context, commands ...redis.Cmder) {
	pipe := c.Pipeline()
	_ = pipe.BatchProcess(ctx, commands...)
	// If it gets no connection, go-redis 9.17 may leave the commands with neither a reply nor an error.
	if _, err := pipe.Exec(ctx); err != nil && !slices.ContainsFunc(commands, func(cmd redis.Cmder) bool { return cmd.Err() != nil }) {
		for _, cmd := range commands {
			cmd.SetErr(err)
		}
	}
}
