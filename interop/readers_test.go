//go:build interop

package interop

import (
	"testing"
	"time"

	"github.com/redlatch/redlatch"
)

func TestMixedReadersShare(t *testing.T) {
	share(t, longLease, map[string]func(world){
		"Java-leaves-first": func(w world) {
			java := w.java("read")
			java.expect("tryLock", true)
			hold := w.take(w.reader())
			if s := w.inspect(); s.Kind != redlatch.KindRead || len(s.Holders) != 2 {
				w.Fatalf("Inspect = %+v, want two readers", s)
			}
			java.do("unlock")
			w.writersAreOut()
			w.unlock(hold)
			w.gone()
		},
		"Go-leaves-first": func(w world) {
			hold, java := w.take(w.reader()), w.java("read")
			java.expect("tryLock", true)
			w.unlock(hold)
			w.writersAreOut()
			java.do("unlock")
			w.gone()
		},
		"Java-leaves-a-reentered-Go-reader": func(w world) {
			reader, java := w.reader(), w.java("read")
			outer := w.take(reader)
			inner, err := reader.TryLock(outer.Context())
			must(w.T, err)
			for _, hold := range []*redlatch.Hold{inner, outer} {
				java.expect("tryLock", true)
				java.do("unlock")
				w.writersAreOut()
				w.unlock(hold)
			}
			w.gone()
		},
		"Go-leaves-a-reentered-Java-reader": func(w world) {
			java := w.java("read")
			java.do("lock")
			java.do("lock")
			for range 2 {
				w.unlock(w.take(w.reader()))
				w.writersAreOut()
				java.do("unlock")
			}
			w.gone()
		},
		"Java-downgrades": func(w world) {
			write := w.java("write")
			read := write.as("read")
			write.do("lock")
			read.do("lock")
			w.busy(w.reader())
			write.do("unlock")
			w.unlock(w.take(w.reader()))
			w.writersAreOut()
			read.do("unlock")
			w.gone()
		},
		"Go-downgrades": func(w world) {
			rw, java := w.client().RWMutex(w.name), w.java("read")
			write := w.take(rw.Writer())
			read, err := rw.Reader().TryLock(write.Context())
			must(w.T, err)
			java.expect("tryLock", false)
			w.unlock(write)
			java.expect("tryLock", true)
			java.do("unlock")
			w.writersAreOut()
			w.unlock(read)
			w.gone()
		},
	})
}

// These have a JVM in which no read lock is re-entered: on a cluster that stops
// Redisson 3.52 from renewing other read locks.
func TestMixedReadersOutliveTheirLeases(t *testing.T) {
	share(t, shortLease, map[string]func(world){
		"Java-leaves-after-two-leases": func(w world) {
			hold, java := w.take(w.reader()), w.java("read")
			java.do("lock")
			w.outlast(hold)
			java.do("unlock")
			w.writersAreOut()
			w.unlock(hold)
		},
		"Go-leaves-after-two-leases": func(w world) {
			hold, java := w.take(w.reader()), w.java("read")
			java.do("lock")
			w.outlast(hold)
			w.unlock(hold)
			w.writersAreOut()
			java.do("unlock")
		},
	})
}

// When a JVM holds several read locks, Redisson 3.52 renews the hashes of all of
// them but the readers' timeout keys of only one. Its own writers stay out.
func TestJavaReadersOfSeveralLocksKeepWritersOut(t *testing.T) {
	share(t, shortLease, map[string]func(world){"three-locks": func(w world) {
		var worlds []world
		for _, name := range []string{"{one-slot}a", "{one-slot}b", "{one-slot}c"} {
			w.name = name
			w.java("read").do("lock")
			worlds = append(worlds, w)
		}
		time.Sleep(2 * w.lease)
		for _, w := range worlds {
			w.writersAreOut()
			w.unlock(w.take(w.reader()))
			w.writersAreOut()
		}
	}})
}

func TestReadersKeepTheirLeases(t *testing.T) {
	keeps := func(w world) {
		w.Helper()
		if left := w.rdb.PTTL(w.Context(), w.name).Val(); left < longLease-promptly {
			w.Fatalf("the lock has %v left, under a reader that was given %v", left, longLease)
		}
	}
	const brief = 5 * time.Second
	share(t, longLease, map[string]func(world){
		"a-brief-Java-reader": func(w world) {
			w.take(w.reader())
			java := w.java("read")
			java.do("lockFor", brief.Milliseconds())
			keeps(w)
			java.do("unlock")
			keeps(w)
		},
		"a-brief-Go-reader": func(w world) {
			w.java("read").do("lock")
			hold := w.take(w.client().RWMutex(w.name, redlatch.Lease(brief)).Reader())
			keeps(w)
			w.unlock(hold)
			keeps(w)
		},
		"a-Go-writer-wakes-all-Java-readers": func(w world) {
			hold := w.take(w.writer())
			var readers []<-chan outcome[string]
			for range 3 {
				readers = append(readers, asleep(w, w.java("read").start("lock")))
			}
			w.unlock(hold)
			for _, reader := range readers {
				receive(w.T, reader, promptly)
			}
			keeps(w)
		},
	})
}

func (w world) writersAreOut() {
	w.Helper()
	w.busy(w.writer())
	w.java("write").expect("tryLock", false)
}

func (w world) outlast(hold *redlatch.Hold) {
	w.Helper()
	select {
	case <-hold.Done():
		w.Fatalf("the hold ended: %v", hold.Err())
	case <-time.After(2 * w.lease):
	}
}
