package connect

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
)

// maxFile is several times the size of a system's bundle of authorities.
const maxFile = 4 << 20

// A file is one that a flag names. Every file that the command reads for a setting is read here.
//
// No error has the path, since a key or a password is easily given in its place.
type file struct {
	flag, path string
	piped      []byte // what a pipe has given, which it does only once
}

// read returns the file's text without byte order marks. A bundle that is joined from several
// files has one before each part.
func (f *file) read() ([]byte, error) {
	if f.piped != nil {
		return f.piped, nil
	}
	if strings.Contains(f.path, "-----BEGIN") {
		return nil, fmt.Errorf("%s takes the path of a file, and has been given a file's text", f.flag)
	}
	content, regular, err := readUpTo(f.path, maxFile+1)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s names a file that cannot be read: %w", f.flag, errors.Unwrap(err))
	case len(content) > maxFile:
		return nil, fmt.Errorf("%s names a file of more than %d MiB", f.flag, maxFile>>20)
	case bytes.IndexByte(content, 0) >= 0:
		return nil, fmt.Errorf("%s names a file with NUL bytes: save it as text in UTF-8, and not as UTF-16 or DER", f.flag)
	}
	content = bytes.ReplaceAll(content, []byte("\ufeff"), nil)
	if !regular {
		f.piped = content
	}
	return content, nil
}

func readUpTo(path string, limit int64) (content []byte, regular bool, err error) {
	opened, err := os.Open(path)
	if err != nil {
		return nil, false, err
	}
	defer opened.Close()
	info, err := opened.Stat()
	if err != nil {
		return nil, false, err
	}
	content, err = io.ReadAll(io.LimitReader(opened, limit))
	return content, info.Mode().IsRegular(), err
}

// rereading calls load now, and returns a function that calls it again for each new connection, so
// that a rotated password or certificate takes effect. That function returns the last good value
// if load fails, as it does while a file is being written.
func rereading[T any](load func() (T, error)) (func() T, error) {
	last, err := load()
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	return func() T {
		mu.Lock()
		defer mu.Unlock()
		value, err := load()
		if err == nil {
			last = value
		}
		return last
	}, nil
}
