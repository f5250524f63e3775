// Package redlatch provides distributed locks on Redis and Valkey.
//
// A lock on Redis is a lease. It cannot stop a holder that is paused, or that
// ignores its context, from working on after the lease has run out, and it
// excludes others only while Redis keeps its data and clocks run at about the
// same rate. Where a second holder would do harm, use [Fenced] and have the
// guarded store check the token.
//
// Within those limits two conflicting holds are never live at once, and a holder
// hears first: its context ends before its lease can have run out in Redis.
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
