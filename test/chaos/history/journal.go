//go:build chaos && linux

// Package history records the holds of many processes on one clock, and checks
// them against the promises.
package history

import (
	"bytes"
	"fmt"
	"os"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Mode is a way of holding a lock.
type Mode uint8

// The modes.
const (
	Exclusive Mode = iota
	Read
	Permits
)

// Limit is that of every semaphore.
const Limit = 4

// A Label is a short text in a form that can lie in a mapped file.
type Label [24]byte

// NewLabel returns s as a Label. It panics if s is too long.
func NewLabel(s string) (l Label) {
	copy(l[:len(s)], s)
	return l
}

func (l Label) String() string { return string(bytes.TrimRight(l[:], "\x00")) }

// A Hold is the time for which one holder had one lock. It is live from Start,
// just after Lock returned, to End: just before Unlock, or when its holder heard
// of its loss, or its deadline, whichever came first. While it is open End is the
// deadline, which is what stands if the process is killed.
type Hold struct {
	Asked      Instant // when its call began
	Start, End Instant
	Token      int64
	Lock       Label
	Kind       Label // what it counts as; empty if another Hold counts for the same call
	PID        int32
	Mode       Mode
	Permits    uint8
	Resumed    bool // its token is that of the hold before it
	Lost       bool // it ended before its holder was done
	Deaf       bool // its process ran on past the deadline and was not told
}

func (h Hold) String() string {
	mode := [...]string{"exclusive", "read", fmt.Sprint(h.Permits, " permits")}[h.Mode]
	return fmt.Sprintf("%s (%s, %s) by pid %d from %v to %v, token %d, lost %v", h.Lock, h.Kind, mode, h.PID, h.Start, h.End, h.Token, h.Lost)
}

// A Journal is one process's holds. It is a file mapped into memory, so writing
// costs no system call and kill -9 loses nothing.
type Journal struct {
	// Reclaims counts the holds that were put back after a restart.
	Reclaims atomic.Int64

	count atomic.Int64
	holds [1 << 23]Hold
}

// Open maps the journal at path, and creates it if need be. The file is sparse.
func Open(path string) (*Journal, error) {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	const size = unsafe.Sizeof(Journal{})
	if err := f.Truncate(int64(size)); err != nil {
		return nil, err
	}
	memory, err := unix.MmapPtr(int(f.Fd()), 0, nil, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	return (*Journal)(memory), err
}

// Add records h as live until deadline, and returns the record to keep up to date.
func (j *Journal) Add(h Hold, deadline Instant) *Hold {
	record := &j.holds[j.count.Add(1)-1]
	*record = h
	record.SetEnd(deadline) // last, so that a record torn by a kill is never live
	return record
}

// SetEnd moves the hold's end.
func (h *Hold) SetEnd(end Instant) { atomic.StoreInt64((*int64)(&h.End), int64(end)) }

// Len is the number of holds so far.
func (j *Journal) Len() int { return int(j.count.Load()) }

// Holds returns the records. They are final once their process has stopped locking.
func (j *Journal) Holds() []Hold { return j.holds[:j.Len()] }

// An Instant is a reading of CLOCK_MONOTONIC, which all processes share.
type Instant int64

func (i Instant) String() string { return fmt.Sprintf("%.6f", time.Duration(i).Seconds()) }

// Go keeps that clock in every time.Time but does not show it, so one moment is
// read both ways. The tightest of many tries is off by less than a microsecond.
var origin, originInstant = func() (t time.Time, i Instant) {
	tightest := time.Hour
	for range 1000 {
		var spec unix.Timespec
		before := time.Now()
		if err := unix.ClockGettime(unix.CLOCK_MONOTONIC, &spec); err != nil {
			panic(err)
		}
		if took := time.Since(before); took < tightest {
			tightest, t, i = took, before.Add(took/2), Instant(spec.Nano())
		}
	}
	return t, i
}()

// At converts a time that has a monotonic reading.
func At(t time.Time) Instant { return originInstant + Instant(t.Sub(origin)) }

// Now reads the clock.
func Now() Instant { return At(time.Now()) }
