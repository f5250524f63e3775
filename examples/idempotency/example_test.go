package idempotency_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"

	"github.com/redlatch/redlatch/examples/idempotency"
	"github.com/redlatch/redlatch/examples/internal/setup"
)

func Example() {
	redis := setup.StartRedis()
	defer redis.Close()

	var calls atomic.Int32
	var post func(host int, body string)
	charge := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		n := calls.Add(1)
		if n == 1 {
			http.Error(w, "the bank is down", http.StatusBadGateway)
			return
		}
		post(1, "amount=10") // An impatient client tries again while the bank is at work.
		fmt.Fprintln(w, "charged in call", n)
	})
	account := func(*http.Request) string { return "acme" } // A service has this from its authentication.
	var hosts [2]*httptest.Server
	for i := range hosts {
		hosts[i] = httptest.NewServer(idempotency.Once(redis.Locks(), account, charge))
		defer hosts[i].Close()
	}
	post = func(host int, body string) {
		request := setup.Must(http.NewRequest(http.MethodPost, hosts[host].URL, strings.NewReader(body)))
		request.Header.Set("Idempotency-Key", "7f3a")
		response := setup.Must(http.DefaultClient.Do(request))
		defer response.Body.Close()
		fmt.Printf("%d %s", response.StatusCode, setup.Must(io.ReadAll(response.Body)))
	}

	post(0, "amount=10")
	post(0, "amount=10")
	post(1, "amount=10")
	post(1, "amount=99")
	// Output:
	// 502 the bank is down
	// 409 the first request with this key is still running
	// 200 charged in call 2
	// 200 charged in call 2
	// 422 this key has been used for another request
}
