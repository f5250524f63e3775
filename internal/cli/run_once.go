package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/redlatch/redlatch"
)

var (
	errDoneAlready = errors.New("it has succeeded in this period already")
	errJobFailed   = errors.New("the command failed")
)

func (r *runner) once(opts []redlatch.Option) *redlatch.Once {
	if r.cron.schedule != nil {
		return r.locks.OnceEach(r.name, r.cron.schedule, opts...)
	}
	return r.locks.OncePer(r.name, r.period, opts...)
}

// attemptOnce is the attempt of --once-cron and --once-per. A Once takes its work as a function,
// which here only waits to be told how the command has ended.
func (r *runner) attemptOnce(opts ...redlatch.Option) (grant, error) {
	holds, outcomes, results := make(chan *redlatch.Hold), make(chan outcome), make(chan error, 1)
	go func() {
		ran, err := r.once(opts).Do(context.Background(), func(ctx context.Context) error {
			hold, _ := redlatch.HoldFrom(ctx)
			holds <- hold
			ended := <-outcomes
			if ended != succeeded {
				return errJobFailed
			}
			return nil
		})
		if !ran && err == nil {
			err = fmt.Errorf("lock %q: %w", r.name, errDoneAlready)
		} else if errors.Is(err, errJobFailed) && !errors.Is(err, redlatch.ErrLost) {
			err = nil
		}
		results <- err
	}()
	select {
	case err := <-results:
		return grant{}, err
	case hold := <-holds:
		return grant{hold, func(o outcome) error {
			outcomes <- o
			return <-results
		}}, nil
	}
}
