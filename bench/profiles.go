package main

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"strings"
)

// profiles are those of one contender's process, over all its jobs. An empty path turns one off.
type profiles struct {
	cpuPath, memoryPath string
	cpuFile             *os.File
}

// bytesPerSample is small enough to show an allocation that only some cycles make.
const bytesPerSample = 16 << 10

// profilePath puts a contender's id before the extension: cpu.prof becomes cpu.redlatch-defaults.prof.
func profilePath(path string, c contender) string {
	if path == "" {
		return ""
	}
	extension := filepath.Ext(path)
	return strings.TrimSuffix(path, extension) + "." + c.library + "-" + c.setting + extension
}

func (p *profiles) start() (err error) {
	p.sampleMemory(false)
	if p.cpuPath == "" {
		return nil
	}
	p.cpuFile, err = os.Create(p.cpuPath)
	if err != nil {
		return err
	}
	return pprof.StartCPUProfile(p.cpuFile)
}

// sampleMemory is on only in the measured windows, so that new connections' buffers stay out of the profile.
func (p *profiles) sampleMemory(on bool) {
	runtime.MemProfileRate = 0
	if on && p.memoryPath != "" {
		runtime.MemProfileRate = bytesPerSample
	}
}

func (p *profiles) finish() error {
	var err error
	if p.cpuFile != nil {
		pprof.StopCPUProfile()
		err = p.cpuFile.Close()
	}
	return errors.Join(err, p.writeMemory())
}

func (p *profiles) writeMemory() error {
	if p.memoryPath == "" {
		return nil
	}
	file, err := os.Create(p.memoryPath)
	if err != nil {
		return err
	}
	// The profile has only what a collection has seen, and scales its samples by the present rate.
	runtime.GC()
	p.sampleMemory(true)
	return errors.Join(pprof.Lookup("allocs").WriteTo(file, 0), file.Close())
}
