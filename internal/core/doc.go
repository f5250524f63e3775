// Package core is the lock protocol as a pure state machine. A [Lock] is one client's
// state for one key. [Lock.Step] takes an event and the time, changes that state, and
// says what is to be done. It has no clock, goroutine, mutex, randomness or I/O.
//
// It does not promise that a holder has stopped when its hold ends, and it trusts the
// store to say when it may have lost a grant. docs/guarantees.md says what follows from that.
//
// # States
//
// A [Waiter] is one blocked call. Those that want the lock in the same mode and on the
// same terms queue behind one acquisition, which asks Redis for all of them. A Fair
// waiter and a single attempt have an acquisition of their own. So has the first ask of
// one who cannot share an owner but can hold beside others, as with permits.
//
// transitions.go has one function for each state that an acquisition can enter. What differs between
// one store and a quorum is a machine: a queuer or a voter. This is the queuer:
//
//	Acquisition      Event                              Next
//	idle             a waiter                           asking, with a new owner
//	idle             a waiter whom a grant may serve    standing by
//	standing by      that grant's window or release     asking, with a new owner
//	asking           granted in time                    idle, with a grant
//	asking           granted too late                   backoff: release, new owner
//	asking           busy                               queued: subscribe
//	asking           withheld: a grace period           backoff: release, new owner
//	asking           delayed: a lock-delay              on probation
//	on probation     the timer                          asking, only to confirm
//	asking           a passing error                    backoff
//	asking           a permanent error                  idle: release, fail the first waiter
//	asking           the work is done already           idle: wake those for whom the result counts
//	asking           a notice                           asking: it is kept until the answer
//	queued           Granted, with this ask's number    idle, with a grant
//	queued, backoff  any other notice; the timer        asking, with the same owner
//	any              the last waiter leaves; Drain      finished: release the owner
//
// The asks that only keep a place go as one [Heartbeat], whose answer counts for each.
//
// A quorum has no queue. A voter that is refused goes to backoff, and has a new owner for each ask.
//
// A waiter leaves at its limit. If Redis has said nothing of the lock since the waiter came, it
// stays for up to [Grace] to hear an answer.
//
// A grant is one owner's time as a holder in Redis.
//
//	Grant         Meaning                            Leaves on
//	open          local waiters may have it          Extend, a nested hold, a downgrade: closed
//	closed        its holds go on; nobody new        the last Unlock: releasing
//	transferring  the swap is on its way             success: transferred; failure: closed
//	lost          its holds have ended, key intact   the last Unlock: releasing
//	releasing     the release has been sent
//
// An open grant serves only within its window of 2 ms, and while it has a token for those who
// need one. It passes to a waiter on equal terms when its last hold ends. Plain readers may
// also join each other on it, as a cohort, and have a turn on a write's.
//
// A revocation closes a grant and tells its holds to stop, and changes nothing else. An upgrade
// is a second grant, beside its read's, which keeps a nested hold's turn there until it ends.
//
// The first three states become lost at the deadline, on "not held", on Close, and when
// this client gets a newer grant that conflicts. But if "not held" comes from a new process that
// has granted nothing, the grant is closed and reclaimed, and is lost only if that fails or is late.
//
// A [Hold] is what a caller gets. It goes from pending to confirming, if it is nested,
// then to live, and ends as unlocked, lost or transferred. A nested call waits for its
// turn before its hold exists.
//
// # Who runs what
//
// The engine calls Step under the mutex of the key's shard, on whichever goroutine has the
// event: a caller's, a batch's, a subscriber connection's or a timer's. Under the same mutex
// it carries out the [Effects], in the order of their fields. Only the logging comes after.
//
// The Effects also keep the objects that steps have finished with. reuse.go says when those are used again.
//
// The lock order is: a hub's "telling" mutex, a quorum subscription's, a shard's, the mailbox's,
// and then any one of a hold's (a member's before its group's), a vote's, a hub's, the sweeper's or a
// batcher's. Nothing below a shard calls up
// while it holds a mutex, and none of the application's code runs under a shard's.
//
// # Why the promises follow
//
// The holder hears first (promise 2). A grant's deadline is counted from when the request
// that Redis confirmed was sent, less a margin, so it is before the key's expiry. A grant by
// message counts from the ask whose number it echoes. Step begins by running every timer
// that is due, so no event finds a grant past its deadline, and no late answer revives one.
// A hold is live only while its grant is, and its end is the first effect.
//
// Exclusion (promise 1). Redis never has two conflicting owners, and by promise 2 every live
// hold's owner is in Redis, or is being reclaimed from a server that grants nothing. An owner is released only when its last hold has ended, and never
// asks again, so no release can remove a live holder. Within one grant, a second outermost
// hold starts only in the step in which the last one ends, unless all are reads, and nested
// holds take turns. A write's grant closes before Redis is told to let other readers in.
//
// Tokens rise. A grant's block lies above all that Redis gave out before it and below all
// that it gives out later, and is used in order and only while the grant is live.
package core
