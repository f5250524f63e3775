// Package primary sends batches to one address, and establishes what a grant rests
// on: which server answered, whether it is the only one that takes writes, and
// whether it has had a replica that could take its place.
//
// It takes nothing about a server for granted. A Redis client does not say which
// connection carries a command, and two connections to one address can reach two
// servers. So each exchange that may grant or renew ends with INFO, and is judged
// by that answer alone. What earlier exchanges have shown only decides what to
// send, and an exchange that was sent on a wrong guess is sent again.
//
// Such an exchange also probes the server's marker, by which package guard tells whether
// the server has lost data, and whether the connection is in the right database.
package primary
