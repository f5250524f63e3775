// Package seam lets redlatchtest and the sample traffic do what the public API has no use for.
package seam

// Expel makes a *redlatch.Hold get lost if it is a reader that shares its owner with others,
// and reports whether it has. If not, nobody will come to share it. The root package sets it.
var Expel func(hold any) bool

// AsProcess returns a redlatch.ClientOption with which a client's owners name another host and
// process. The root package sets it.
var AsProcess func(host string, pid int) any
