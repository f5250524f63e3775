package main

import "fmt"

// redissonContender runs in interop's Bench.java. One JVM serves all its jobs, so what the JIT compiler has done is kept.
func redissonContender(classpath, setting string) contender {
	vm := &jvm{process: &process{argv: []string{"java", "-cp", classpath, "Bench"}}, warm: map[string]bool{}}
	return contender{
		library: redisson, setting: setting, kinds: []kind{fenced, fair, readWrite, semaphore},
		// Bench.java has no open loop, and keeps clients for only one deployment at a time.
		enters:  func(w workload) bool { return closedLoop(w) && w.id != scaling[0].id },
		process: vm.process, prepare: vm.prepare,
	}
}

type jvm struct {
	*process
	warm map[string]bool // the paths through Redisson that it has run
}

// prepare makes the clients, and runs the job unmeasured so that its code is
// compiled. Code that the JVM has not run before gets many times as long.
func (vm *jvm) prepare(j job) error {
	j.begin, j.end = func() {}, func() {}
	if len(vm.warm) == 0 {
		// What every job uses, at the highest rate of calls.
		busy := j
		busy.clients, busy.goroutines, busy.names, busy.section, busy.duration = 1, 64, 0, 0, 60*j.duration
		busy.kind = plain
		_, err := vm.run(busy)
		if err != nil {
			return err
		}
	}
	if path := fmt.Sprint(j.topology, j.kind, j.names); !vm.warm[path] {
		vm.warm[path] = true
		j.duration *= 12
	}
	_, err := vm.run(j)
	return err
}
