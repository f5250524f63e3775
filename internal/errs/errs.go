// Package errs has what package errors lacks in the oldest Go that the library supports.
package errs

import "errors"

// As returns the first error in err's tree that is an E.
func As[E error](err error) (found E, ok bool) {
	if err == nil {
		return found, false // This spares the commonest case an allocation.
	}
	target := new(E)
	ok = errors.As(err, target)
	return *target, ok
}
