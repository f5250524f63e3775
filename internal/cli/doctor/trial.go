package doctor

import (
	"context"
	"errors"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/cli/connect"
	"github.com/redlatch/redlatch/internal/driver"
)

// tryLocks uses a lock of each kind, which shows up whatever their scripts are refused.
func tryLocks(ctx context.Context, conn *connect.Conn, lease time.Duration) Finding {
	rw := conn.Locks.RWMutex(probeName())
	locks := []redlatch.Locker{conn.Locks.Mutex(probeName()), rw.Reader(), rw.Writer()}
	if len(conn.Targets) == 1 {
		locks = append(locks, conn.Locks.Semaphore(probeName(), 1))
	}
	for _, lock := range locks {
		hold, err := lock.TryLock(ctx)
		if err == nil {
			err = errors.Join(hold.Extend(ctx, lease), hold.Unlock())
		}
		if err != nil {
			return found(Danger, lockingFix(err), "%v", err)
		}
	}
	return fine("a lock of each kind was taken, renewed and given back")
}

func lockingFix(err error) string {
	switch {
	case errors.Is(err, redlatch.ErrNotReplicated):
		return "Mend replication, or lower --replicas."
	case driver.Full(err):
		return "Free some memory, or raise maxmemory."
	case driver.Refused(err):
		return "With --prefix P, an ACL user needs +@scripting +@read +@write +time ~P* ~{P*."
	}
	return "Mend any danger above."
}
