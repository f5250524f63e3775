package main

import (
	"iter"
	"math/bits"
	"sync/atomic"
	"time"
)

// A histogram counts durations, rounded down by less than 1%. Its size is fixed, because a list of
// waits would grow the heap, and so make the garbage collector run less often for a fast contender.
type histogram [(64 - fineBits) << fineBits]atomic.Int32

// fineBits is how many bits of a duration are kept after its highest.
const fineBits = 7

func (h *histogram) add(d time.Duration, n int) {
	shift := max(bits.Len64(uint64(d))-fineBits-1, 0)
	h[shift<<fineBits+int(d>>shift)].Add(int32(n))
}

// all yields each duration with its count, from the shortest.
func (h *histogram) all() iter.Seq2[time.Duration, int] {
	return func(yield func(time.Duration, int) bool) {
		for i := range h {
			shift, n := max(i>>fineBits-1, 0), int(h[i].Load())
			if n > 0 && !yield(time.Duration(i-shift<<fineBits)<<shift, n) {
				return
			}
		}
	}
}

// percentile is by nearest rank, and 0 if nothing has been counted.
func (h *histogram) percentile(p int) time.Duration {
	total := 0
	for _, n := range h.all() {
		total += n
	}
	left := nearestRank(p, total)
	for d, n := range h.all() {
		left -= n
		if left <= 0 {
			return d
		}
	}
	return 0
}

// nearestRank counts from 1.
func nearestRank(percent, total int) int { return (total*percent + 99) / 100 }
