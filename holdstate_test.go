package redlatch

import (
	"errors"
	"testing"

	"github.com/redis/go-redis/v9"
)

// After a pause the timer and the holder run at once, and the timer ends a member first.
func TestHoldFromAllHasEndedOnceAMemberHas(t *testing.T) {
	rdb := redis.NewClient(&redis.Options{Addr: "127.0.0.1:0"})
	defer rdb.Close()
	c, err := New(rdb)
	if err != nil {
		t.Fatal(err)
	}
	group := &holdState{members: &[]*holdState{{client: c, err: ErrLost}}}
	if err := group.check(); !errors.Is(err, ErrLost) {
		t.Fatalf("got %v, want %v", err, ErrLost)
	}
}
