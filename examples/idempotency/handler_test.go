package idempotency_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/examples/idempotency"
	"github.com/redlatch/redlatch/examples/internal/setup"
)

func TestEveryRetryOfFinishedWorkGetsItsResponseWithoutAskingForTheLock(t *testing.T) {
	redis := setup.StartRedis()
	defer redis.Close()
	var charges, asks atomic.Int32
	charge := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "charge ", charges.Add(1)) })
	countAsks := redlatch.ObserverFunc(func(_ context.Context, e redlatch.Event) {
		if e.Type == redlatch.EventGrant || e.Type == redlatch.EventFound || e.Type == redlatch.EventFail {
			asks.Add(1)
		}
	})
	var hosts [4]http.Handler
	for i := range hosts {
		locks := redis.Locks(redlatch.WithObserver(countAsks))
		defer locks.Close()
		hosts[i] = idempotency.Once(locks, func(*http.Request) string { return "acme" }, charge)
	}
	post := func(host http.Handler) {
		request, response := httptest.NewRequest(http.MethodPost, "/", strings.NewReader("amount=10")), httptest.NewRecorder()
		request.Header.Set("Idempotency-Key", "7f3a")
		host.ServeHTTP(response, request)
		if response.Code != http.StatusOK || response.Body.String() != "charge 1" {
			t.Errorf("got %d %s", response.Code, response.Body)
		}
	}

	post(hosts[0])
	var retries sync.WaitGroup
	for i := range 200 {
		retries.Go(func() { post(hosts[i%len(hosts)]) })
	}
	retries.Wait()
	if asks.Load() != 1 {
		t.Errorf("%d requests asked for the lock, and only the first had to", asks.Load())
	}
}
