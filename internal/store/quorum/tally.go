package quorum

import "github.com/redlatch/redlatch/internal/store"

// A question is a kind of request, as far as the counting of votes goes.
type question uint8

const (
	toAcquire question = iota // the votes that are missing could break a tie
	toConfirm                 // a renewal, a resumption or a token's write-back
	toRelease
	toSurvey // it wants every node that is up, and not just a majority
)

// counts has the number of nodes for each outcome. Those that have not answered are Unknown.
type counts [store.Refused + 1]int

// A verdict is what the votes so far come to.
type verdict struct {
	outcome store.Outcome // Unknown while more votes are needed
	// provisional is true if the missing votes are worth a short wait.
	provisional bool
}

func majority(nodes int) int { return nodes/2 + 1 }

// tally decides a question as soon as its outcome is certain.
func tally(q question, c counts) verdict {
	yes, delayed, wrong, missing := c[store.Done], c[store.Delayed], c[store.WrongKind], c[store.Unknown]
	no := c[store.NotHeld] + c[store.Busy] + wrong
	broken := c[store.NotReplicated] + c[store.Unavailable] + c[store.Refused]
	failed := broken + c[store.Withheld] // A node abstains during its grace period.
	nodes := yes + delayed + no + failed + missing
	need := majority(nodes)
	answered, spare := yes+delayed+no >= need, nodes-need

	switch {
	case q == toSurvey && answered && wrong <= spare:
		return verdict{store.Done, missing > 0}
	case q != toSurvey && yes >= need:
		return verdict{outcome: store.Done}
	case yes+delayed >= need:
		return verdict{store.Delayed, yes+missing >= need}
	case wrong > spare:
		return verdict{outcome: store.WrongKind}
	case c[store.NotHeld] > spare:
		return verdict{outcome: store.NotHeld}
	case q == toRelease && answered:
		// No majority can still be ours, so the lock is free.
		return verdict{store.Done, missing > 0}
	case q == toAcquire && answered:
		// While a node is silent, two contenders could each sit on half the rest.
		return verdict{store.Busy, yes+delayed+missing >= need}
	case c[store.NotReplicated] > spare:
		return verdict{outcome: store.NotReplicated}
	case c[store.Refused] > spare:
		return verdict{outcome: store.Refused}
	case c[store.Withheld] > 0 && broken <= spare && (failed > spare || missing == 0):
		return verdict{outcome: store.Withheld}
	case failed > spare || missing == 0:
		return verdict{outcome: store.Unavailable}
	}
	return verdict{}
}
