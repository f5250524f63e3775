//go:build chaos && linux

package history

import (
	"slices"
	"testing"
)

func TestCheckJudgesSmallHistories(t *testing.T) {
	write := func(start, end Instant, token int64) Hold { return Hold{Start: start, End: end, Token: token} }
	read := func(start, end Instant) Hold { return Hold{Start: start, End: end, Mode: Read} }
	permits := func(start, end Instant, n uint8) Hold { return Hold{Start: start, End: end, Mode: Permits, Permits: n} }
	const exposed = 7
	by := func(pid int32, h Hold) Hold {
		h.PID = pid
		return h
	}
	var long []Hold
	for i := range Instant(512) {
		long = append(long, write(1000+2*i, 1001+2*i, int64(1+i)))
	}
	for name, c := range map[string]struct {
		holds   []Hold
		want    []Rule
		excused int
	}{
		"one after the other":           {holds: []Hold{write(1, 2, 1), write(2, 3, 2)}},
		"two writers":                   {holds: []Hold{write(1, 3, 0), write(2, 4, 0)}, want: []Rule{Exclusion}},
		"two locks":                     {holds: []Hold{write(1, 3, 0), {Start: 2, End: 4, Lock: NewLabel("other")}}},
		"never live":                    {holds: []Hold{write(1, 9, 2), write(5, 4, 1)}},
		"readers":                       {holds: []Hold{read(1, 3), read(2, 4)}},
		"a writer among readers":        {holds: []Hold{read(1, 9), read(2, 3), write(5, 6, 0)}, want: []Rule{Exclusion}},
		"permits up to the limit":       {holds: []Hold{permits(1, 5, 3), permits(2, 3, 1), permits(4, 6, 1)}},
		"permits above the limit":       {holds: []Hold{permits(1, 5, 3), permits(2, 3, 2)}, want: []Rule{Exclusion}},
		"a token twice":                 {holds: []Hold{write(1, 2, 7), write(3, 4, 7)}, want: []Rule{TokensRise}},
		"a token twice, much later":     {holds: append(long, write(5000, 5001, 512)), want: []Rule{TokensRise}},
		"a token resumed":               {holds: []Hold{write(1, 2, 7), {Start: 3, End: 4, Token: 7, Resumed: true}}},
		"a spent ticket":                {holds: []Hold{write(1, 2, 7), write(3, 4, 8), {Start: 5, End: 6, Token: 7, Resumed: true}}, want: []Rule{TokensRise}},
		"one that a snapshot revived":   {holds: []Hold{write(3, 4, 8), {Start: 150, End: 160, Token: 7, Resumed: true}, {Start: 250, End: 260, Token: 7, Resumed: true}}},
		"a deaf holder":                 {holds: []Hold{{Start: 1, End: 2, Deaf: true}}, want: []Rule{HolderHears}},
		"two writers in an amnesty":     {holds: []Hold{write(90, 95, 1), write(110, 130, 3), by(exposed, write(120, 140, 2))}, excused: 1},
		"a holder that it names":        {holds: []Hold{by(exposed, write(90, 150, 0)), write(120, 140, 0)}, excused: 1},
		"two that it does not name":     {holds: []Hold{write(90, 150, 0), write(120, 140, 0)}, want: []Rule{Exclusion}},
		"those beside one that it does": {holds: []Hold{by(exposed, write(80, 190, 0)), write(110, 150, 0), write(120, 140, 0)}, want: []Rule{Exclusion}},
		"two writers before it":         {holds: []Hold{by(exposed, write(80, 150, 0)), write(90, 140, 0)}, want: []Rule{Exclusion}},
		"two writers after it":          {holds: []Hold{by(exposed, write(110, 300, 0)), write(201, 202, 0)}, want: []Rule{Exclusion}},
		"a counter reset by a wipe":     {holds: []Hold{write(90, 95, 5), write(110, 130, 1)}, want: []Rule{TokensRise}},
		"a token below an amnesty's":    {holds: []Hold{write(110, 130, 5), write(210, 230, 4)}, want: []Rule{TokensRise}},
	} {
		t.Run(name, func(t *testing.T) {
			verdict := Check(c.holds, []Amnesty{{From: 100, To: 200, PIDs: []int32{exposed}}})
			var got []Rule
			for _, v := range verdict.Violations {
				got = append(got, v.Rule)
			}
			if !slices.Equal(got, c.want) || verdict.Excused != c.excused {
				t.Errorf("got %q and %d excused, want %q and %d", got, verdict.Excused, c.want, c.excused)
			}
		})
	}
}

func TestOnlyAnAcquisitionThatHadToWaitIsContended(t *testing.T) {
	hold := func(mode Mode, asked, start, end Instant) Hold {
		return Hold{Mode: mode, Asked: asked, Start: start, End: end, Kind: NewLabel("any")}
	}
	contended, all := Contended([]Hold{
		hold(Exclusive, 1, 2, 5),
		hold(Exclusive, 3, 6, 7), // It waited for the first.
		hold(Read, 8, 9, 12),
		hold(Read, 10, 13, 15),
		hold(Exclusive, 14, 16, 17), // It waited for a reader.
		{Asked: 1, Start: 20, End: 21, Kind: NewLabel("any"), Lock: NewLabel("other")},
	})
	if contended != 2 || all != 6 {
		t.Errorf("got %d of %d, want 2 of 6", contended, all)
	}
}
