package recipes

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

// Otherwise the first member of a fleet asks for every partition before it learns of the second.
func TestMemberReadsThePlanAgainWhileItTakesALargeShare(t *testing.T) {
	t.Parallel()
	const rounds, inARound = 5, 512
	proxy := testbed.Start(t).Proxy()
	fleet := locktest.NewFleet(t, "p", rounds*inARound)
	fleet.Even(fleet.Join(locktest.New(t, proxy.Client()), "alone"))

	calls := 0
	for _, request := range proxy.Commands() {
		if slices.Contains(request, "p:partition:"+strconv.Itoa(rounds*inARound-1)) {
			break
		}
		if strings.EqualFold(request[0], "evalsha") && slices.Contains(request, "p:partition:plan") {
			calls++
		}
	}
	// Two calls take and store the first plan, and each round has a read.
	if calls < 2+rounds {
		t.Errorf("%d calls about the plan came before the ask for the last partition, want %d or more", calls, 2+rounds)
	}
}
