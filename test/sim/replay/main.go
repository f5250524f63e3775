// Replay prints the trace of one of the simulator's seeds, and fails if it breaks an invariant.
//
//	make sim SEED=7
package main

import (
	"flag"
	"log"
	"os"

	"github.com/redlatch/redlatch/test/sim"
	"github.com/redlatch/redlatch/test/sim/model"
)

func main() {
	log.SetFlags(0)
	seed := flag.Uint64("seed", 1, "the seed to replay")
	flag.Parse()
	if _, err := sim.Run(model.NewInterpreter(), *seed, os.Stdout); err != nil {
		log.Fatal(err)
	}
}
