package model

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/internal/testbed"
)

// forms are the ways in which the scripts use commands. Each capital stands for a choice.
var forms = []string{
	"type K", "exists K K", "del K K", "get K", "set K F", "set K F xx", "set K F px 100000", "pexpire K 100000", "pexpire K 0", "pttl K",
	"hset K F N", "hset K F N F N", "hdel K F", "hdel K F F", "hget K F", "hexists K F", "hlen K", "hgetall K", "hrandfield K 6 withvalues",
	"zadd K N F", "zadd K nx N F", "zadd K gt N F", "zadd K xx N F", "zrem K F", "zscore K F",
	"zpopmin K", "zrange K 0 0", "zrange K -1 -1", "zrange K -1 -1 withscores",
	"zrangebyscore K 0 (2 limit 0 2", "zrangebyscore K 0 +inf withscores limit 0 1",
}

var choices = map[string][]string{"K": {"a", "b", "c"}, "F": {"x", "y", "z"}, "N": {"1", "2", "3"}}

func TestCommandsDoWhatRedisDoes(t *testing.T) {
	rdb := testbed.Start(t).Client(func(o *redis.Options) { o.Protocol = 2 })
	random, run := rand.New(rand.NewPCG(1, 1)), &Run{Data: Data{}, Micros: 1e15}
	for range 5000 {
		words := strings.Fields(forms[random.IntN(len(forms))])
		args := make([]any, len(words))
		for i, word := range words {
			if from := choices[word]; from != nil {
				words[i] = from[random.IntN(len(from))]
			}
			args[i] = words[i]
		}
		want, wantErr := rdb.Do(t.Context(), args...).Result()
		if errors.Is(wantErr, redis.Nil) {
			wantErr = nil
		}
		got, err := run.Do(words[0], words[1:]...)
		if ttl, _ := want.(int64); words[0] == "pttl" && ttl > 0 {
			want = 100000 // The model's time stands still.
		}
		if words[0] == "hrandfield" && err == nil && wantErr == nil {
			got, want = len(got.([]any)), len(want.([]any)) // The order is not defined.
		}
		if fmt.Sprintln(got, err) != fmt.Sprintln(want, wantErr) {
			t.Fatalf("%s: got %v, %v; want %v, %v", words, got, err, want, wantErr)
		}
	}
}
