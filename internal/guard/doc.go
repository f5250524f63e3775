// Package guard decides what a client does when Redis has forgotten locks, as it does in a
// restart, a flush or an eviction. It has no clock, goroutine or I/O: package primary sends
// its probes, and marker.lua makes the decisions that all clients must share.
//
// # The marker
//
// Each primary has one string, the [Marker], which says which process kept the data and how many
// keys that had evicted. To lose the marker is safe, since its absence is the alarm. Whoever finds
// it missing or stale writes there when the loss was found, and until when grants must wait.
//
// No lock script reads the marker, since on a cluster it is in another slot. A [Probe] follows
// each batch that may grant, on the same connection. So an ask may already have taken a key when its
// client learns of a loss. It is the grant that waits, and not the ask.
//
// # The two waits
//
// After a restart there is a grace period, as in NFSv4. No grant counts, and an ask that has
// taken a key gives it back. Holders reclaim what they had, for as long as the process is known
// to have granted nothing.
//
// After a deletion there is a lock-delay, as in Chubby. Nothing is reclaimed, and the delay gives
// holders the time to find out. An owner keeps its key meanwhile, on [Probation], so that a
// server which evicts all day still grants.
//
// # Why holders hear in time
//
// A client that holds anything probes every [CheckEvery]. On a change it renews each grant, and
// the answer says whether the key is still there. Nobody else is granted until a wait has passed,
// and that wait begins no earlier than the loss. A holder that is cut off cannot hear. It is
// protected by the long grace period, which a client that knew the earlier process sets.
package guard
