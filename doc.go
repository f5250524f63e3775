// Package redlatch provides distributed locks on Redis and Valkey.
//
// A lock on Redis is a lease. It cannot stop a holder that is paused, ignores its
// context, or is cut off while Redis loses data. Where a second holder would do
// harm, use [Fenced] and have the store check the token.
//
// Otherwise a lock has one holder, even if Redis restarts, is flushed, evicts or
// fails over. A holder that loses its lock hears first, through its context.
//
//	locks, err := redlatch.New(rdb) // the application's own go-redis client
//	defer locks.Close()
//
//	err = locks.Mutex("order:42").Do(ctx, func(ctx context.Context) error {
//		return ship(ctx) // ctx ends if the lock is lost
//	})
//
// # Who owns a lock
//
// The owner is the acquisition, a [Hold], and it travels in the hold's context.
// A context that descends from a live hold of the same [Client] and name
// re-enters the lock. Any other is a new contender, whichever goroutine or
// [Mutex] value it uses. A hold admits one nested hold at a time, so recursion
// goes through while goroutines fanned out under it take turns; nested reads
// may overlap. The lock is freed when the last hold of the tree is unlocked.
//
// Ending a context stops a wait and tells the work to stop. It never releases a
// lock: only [Hold.Unlock] and the end of the lease do.
//
// Locks are stored as Java's Redisson stores them, and the two exclude each other.
package redlatch
