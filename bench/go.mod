module github.com/redlatch/redlatch/bench

go 1.26.0

require (
	github.com/bsm/redislock v0.10.0
	github.com/go-redsync/redsync/v4 v4.18.1
	github.com/redis/go-redis/v9 v9.24.0
	github.com/redis/rueidis v1.0.80
	github.com/redlatch/redlatch v0.0.0
	github.com/redlatch/redlatch/redlatchvalkey v0.0.0
	github.com/valkey-io/valkey-go v1.0.79
	golang.org/x/sync v0.24.0
)

require (
	github.com/cespare/xxhash/v2 v2.3.0 // indirect
	go.uber.org/atomic v1.12.0 // indirect
	golang.org/x/sys v0.50.0 // indirect
)

replace github.com/redlatch/redlatch => ../

replace github.com/redlatch/redlatch/redlatchvalkey => ../redlatchvalkey
