package main

import (
	"os"
	"slices"
	"strings"

	"github.com/redlatch/redlatch/internal/testbed"
)

// This file turns the lists in the flags into workloads, links and contenders.

// Unless a flag says otherwise, the scale tests are left out because they take as long as all the rest,
// and the default settings of rueidislock and Redisson because those are never the faster ones.
const usualWorkloads = "throughput,service,shards"

var unusualContenders = []string{"rueidislock/" + defaults, redisson + "/" + defaults}

// chooseContenders gives each a process, which starts with its first job.
func (c config) chooseContenders(t testbed.TB) []contender {
	self, err := os.Executable()
	must(t, err)
	in := func(program, id string, one contender) contender {
		one.process = &process{argv: []string{program, serveWord, id, profilePath(c.cpuProfile, one), profilePath(c.memProfile, one)}}
		return one
	}
	var all []contender
	for _, one := range goContenders {
		all = append(all, in(self, one.id(), one))
	}
	if c.classpath != "" {
		all = append(all, redissonContender(c.classpath, defaults), redissonContender(c.classpath, tuned))
	}
	var names [][]string
	for _, one := range all {
		names = append(names, []string{one.library, one.id()})
	}
	wanted := choose(t, "-contenders", c.contenders, names)
	var chosen []contender
	for _, one := range all {
		if wanted(one.id()) && (c.contenders != "" || !slices.Contains(unusualContenders, one.id())) {
			chosen = append(chosen, one)
		}
	}
	if c.against != "" {
		other := goContenders[0]
		other.setting, other.role = "against", otherBuild
		chosen = append(chosen, in(c.against, goContenders[0].id(), other))
	}
	return chosen
}

// workloadNames gives each workload and each scale test its group and its id.
func workloadNames() (names [][]string) {
	for _, w := range workloads {
		names = append(names, []string{"throughput", w.id})
	}
	names = append(names, []string{service.id}, []string{scaling[0].id})
	for _, test := range scaleTests {
		names = append(names, []string{"scale", test.id})
	}
	return names
}

func linkNames() (names [][]string) {
	for _, l := range links {
		names = append(names, []string{l.id})
	}
	return names
}

// choose takes items that each go by some names, of which the last is the item's id. It returns
// a function that tells whether a flag's list has an item. An empty list has them all.
func choose(t testbed.TB, flagName, list string, names [][]string) (wanted func(id string) bool) {
	chosen := map[string]bool{}
	for word := range strings.SplitSeq(list, ",") {
		if list != "" && !slices.Contains(slices.Concat(names...), word) {
			t.Fatalf("%s: %q is not one of %s", flagName, word, choices(names))
		}
		for _, item := range names {
			if list == "" || slices.Contains(item, word) {
				chosen[item[len(item)-1]] = true
			}
		}
	}
	return func(id string) bool { return chosen[id] }
}

func choices(names [][]string) string {
	var words []string
	for _, word := range slices.Concat(names...) {
		if !slices.Contains(words, word) {
			words = append(words, word)
		}
	}
	return strings.Join(words, ", ")
}
