package partition

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
)

func sharesOf(p Plan) []int {
	shares := make([]int, len(p.Members))
	for _, owner := range p.Owners {
		shares[owner]++
	}
	return shares
}

func TestSharesAreEvenAndOnlyANewcomersOrALeaversPartitionsMove(t *testing.T) {
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 0))
		n, members := 1+r.IntN(100), []string{"first"}
		plan := Plan{}.Next(n, members)
		for step := range 40 {
			changed := strconv.Itoa(step)
			if len(members) > 1 && r.IntN(5) < 2 {
				changed, members = members[0], members[1:]
			} else {
				members = append(members, changed)
			}
			r.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })

			next := plan.Next(n, members)
			if shares := sharesOf(next); !next.IsFor(members) || slices.Max(shares)-slices.Min(shares) > 1 {
				t.Fatalf("seed %d: %v have the shares %v", seed, next.Members, shares)
			}
			for partition := range n {
				was := plan.Members[plan.Owners[partition]]
				if !next.Gives(partition, was) && was != changed && !next.Gives(partition, changed) {
					t.Fatalf("seed %d: partition %d has left %s, though only %s has come or gone", seed, partition, was, changed)
				}
			}
			plan = next
		}
	}
}

func TestLargestPlanIsReadBackAndIsNoLargeResult(t *testing.T) {
	var members []string
	for i := range MaxMembers {
		members = append(members, "00000000-0000-4000-8000-000000000000:0330033003100100000000"+strconv.Itoa(i))
	}
	plan := Plan{}.Next(MaxPartitions, members)
	text := plan.Encode()
	read, valid := Decode(text, MaxPartitions)
	if !valid || !slices.Equal(read.Owners, plan.Owners) || !slices.Equal(read.Members, members) || len(text) > 64<<10 {
		t.Fatalf("a plan of %d bytes is read back as valid: %v", len(text), valid)
	}
}

func TestWhatIsNoPlanForThesePartitionsIsNotValid(t *testing.T) {
	for _, text := range []string{"", "null", "{}", `{"members":["a"],"owners":"AAE="}`, Plan{}.Next(3, []string{"a"}).Encode()} {
		if _, valid := Decode(text, 2); valid {
			t.Errorf("%q is a plan for two partitions", text)
		}
	}
}
