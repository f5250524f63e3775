// Package idempotency shows an HTTP Idempotency-Key: however often and on however many hosts
// a request arrives, one copy is carried out. A copy that arrives meanwhile gets a 409, and
// every later one gets the response.
//
// It runs again if its process dies or loses the lock before the response is stored, or if Redis
// loses that. A handler that moves money must also record the key in the transaction that does so.
package idempotency

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/redlatch/redlatch"
)

// A response is what is remembered of a request.
type response struct {
	Request [sha256.Size]byte
	Status  int
	Header  http.Header
	Body    []byte
}

var errServer = errors.New("the handler has failed")

// maxBody keeps a response in JSON below the limit of a Once's result.
const maxBody = 512 << 10

// Once wraps a handler. Each account has its own keys. A repeated request never reaches next, so
// authentication must come before Once. A response with a status of 500 or more is not remembered,
// so that the client's retry runs again, and a large one is remembered without its body.
func Once(locks *redlatch.Client, account func(*http.Request) string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		key := r.Header.Get("Idempotency-Key")
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 1<<20))
		if key == "" || err != nil {
			http.Error(w, "an Idempotency-Key and a body of up to 1 MiB are needed", http.StatusBadRequest)
			return
		}
		request := sha256.Sum256(append([]byte(r.Method+" "+r.RequestURI+"\n"), body...))

		once := locks.Once(fmt.Sprintf("idempotency:%q:%s", account(r), key), 24*time.Hour, redlatch.Wait(0))

		// Peek takes no lock, so any number of retries can ask at once without getting in each other's way.
		status, err := once.Peek(r.Context())
		if err != nil || status.Done {
			replay(w, request, status.Value, err)
			return
		} else if status.Running {
			stillRunning(w)
			return
		}

		// Another copy may have begun since, which Value finds out. A client that hangs up does not end the work.
		var own response
		stored, err := once.Value(context.WithoutCancel(r.Context()), func(ctx context.Context) ([]byte, error) {
			recorder, r := httptest.NewRecorder(), r.WithContext(ctx)
			r.Body = io.NopCloser(bytes.NewReader(body))
			next.ServeHTTP(recorder, r)
			own = response{request, recorder.Code, recorder.Header(), recorder.Body.Bytes()}
			if own.Status >= 500 {
				return nil, errServer
			} else if len(own.Body) > maxBody {
				return json.Marshal(response{Request: request, Status: own.Status})
			}
			return json.Marshal(own)
		})
		if own.Status != 0 {
			// The request ran here, whether or not its response could be stored.
			own.writeTo(w)
			return
		}
		replay(w, request, stored, err)
	})
}

// replay answers with the response that another copy has stored, or with why there is none.
func replay(w http.ResponseWriter, request [sha256.Size]byte, stored []byte, err error) {
	var first response
	if err == nil {
		err = json.Unmarshal(stored, &first)
	}
	switch {
	case errors.Is(err, redlatch.ErrBusy):
		stillRunning(w)
	case errors.Is(err, redlatch.ErrInvalid):
		http.Error(w, "the Idempotency-Key cannot be used", http.StatusBadRequest)
	case err != nil:
		http.Error(w, "try again later", http.StatusServiceUnavailable)
	case first.Request != request:
		http.Error(w, "this key has been used for another request", http.StatusUnprocessableEntity)
	default:
		first.writeTo(w)
	}
}

func stillRunning(w http.ResponseWriter) {
	w.Header().Set("Retry-After", "1")
	http.Error(w, "the first request with this key is still running", http.StatusConflict)
}

func (r response) writeTo(w http.ResponseWriter) {
	maps.Copy(w.Header(), r.Header)
	w.WriteHeader(r.Status)
	_, _ = w.Write(r.Body) // The client may have gone.
}
