//go:build !unix

package testbed

import "os"

var pauseSignal, resumeSignal os.Signal // there are none
