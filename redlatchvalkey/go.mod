module github.com/redlatch/redlatch/redlatchvalkey

go 1.25

require (
	github.com/redlatch/redlatch v0.0.0-00010101000000-000000000000
	github.com/valkey-io/valkey-go v1.0.60
)

require (
	github.com/cespare/xxhash/v2 v2.3.0 // indirect
	github.com/dgryski/go-rendezvous v0.0.0-20200823014737-9f7001d12a5f // indirect
	github.com/redis/go-redis/v9 v9.17.0 // indirect
	golang.org/x/sys v0.31.0 // indirect
)

replace github.com/redlatch/redlatch => ../
