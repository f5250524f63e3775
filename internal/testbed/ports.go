package testbed

import (
	"math/rand/v2"
	"net"
	"strconv"
	"syscall"
)

// These ports, and the cluster bus ports above them, lie below every system's
// ephemeral range, so no outgoing connection takes one while its server is down.
const (
	firstPort = 12000
	portCount = 10000
	busOffset = 10000
)

// reservePort returns a TCP port that no other testbed, in any process, will
// pick before the test ends. The reservation is a UDP socket of the same
// number: it does not get in the server's way, and it dies with the process.
func reservePort(t TB) int {
	t.Helper()
	for range 1000 {
		port := firstPort + rand.IntN(portCount)
		claim, err := net.ListenPacket("udp", hostPort(port))
		if err != nil {
			continue
		}
		if canListen(port) && canListen(port+busOffset) {
			t.Cleanup(func() { _ = claim.Close() })
			return port
		}
		_ = claim.Close()
	}
	t.Fatalf("testbed: no free port from %d to %d", firstPort, firstPort+portCount-1)
	return 0
}

func canListen(port int) bool {
	// A child forked now would keep the port bound until its exec.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	l, err := net.Listen("tcp", hostPort(port))
	return err == nil && l.Close() == nil
}

func hostPort(port int) string {
	return net.JoinHostPort(loopback, strconv.Itoa(port))
}
