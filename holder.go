package redlatch

import (
	"fmt"
	"time"

	redisstore "github.com/redlatch/redlatch/internal/store/redis"
)

// A Holder is one owner of a lock, which may stand for several readers of one client.
type Holder struct {
	Owner     string
	Host      string // empty for another library's owner
	PID       int
	Count     int // nested holds, or a semaphore's permits
	LeaseLeft time.Duration
}

func newHolder(owner string) Holder {
	info := redisstore.ParseOwner(owner)
	return Holder{Owner: owner, Host: info.Host, PID: info.PID}
}

// String names the holder in a form that is safe to print on a terminal.
func (h Holder) String() string {
	if info := redisstore.ParseOwner(h.Owner); info.PID != 0 {
		return fmt.Sprintf("%s (pid %d)", info.Host, info.PID)
	}
	return fmt.Sprintf("%.100q", h.Owner)
}
