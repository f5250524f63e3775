// Package idempotency shows an HTTP Idempotency-Key: however often and on however many hosts
// a request arrives, one copy is carried out, and each gets its response.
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

		// A client that hangs up ends its wait, but not work that has begun.
		var own response
		once := locks.Once(fmt.Sprintf("idempotency:%q:%s", account(r), key), 24*time.Hour, redlatch.Wait(10*time.Second), redlatch.WaitContext(r.Context()))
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
		var first response
		if err == nil {
			err = json.Unmarshal(stored, &first)
		}
		switch {
		case errors.Is(err, redlatch.ErrBusy):
			http.Error(w, "the first request with this key is still running", http.StatusConflict)
		case errors.Is(err, redlatch.ErrInvalid):
			http.Error(w, "the Idempotency-Key cannot be used", http.StatusBadRequest)
		case err != nil:
			http.Error(w, "try again later", http.StatusServiceUnavailable)
		case first.Request != request:
			http.Error(w, "this key has been used for another request", http.StatusUnprocessableEntity)
		default:
			first.writeTo(w)
		}
	})
}

func (r response) writeTo(w http.ResponseWriter) {
	maps.Copy(w.Header(), r.Header)
	w.WriteHeader(r.Status)
	_, _ = w.Write(r.Body) // The client may have gone.
}
