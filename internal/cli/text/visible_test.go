package text

import (
	"strconv"
	"strings"
	"testing"
)

func TestOnlyWhatCannotBeSeenIsPointedOut(t *testing.T) {
	for _, c := range []struct{ text, visible, page string }{
		{`say "hi"`, `say "hi"`, `say "hi"`},
		{`C:\jobs`, `C:\jobs`, `C:\jobs`},
		{"שלום é", "שלום é", "שלום é"},
		{`"a\n"`, `"\"a\\n\""`, `"a\n"`},
		{"a\n", `"a\n"`, "a[U+000A]"},
		{"👩\u200d💻:1", `"👩\u200d💻:1"`, "👩\u200d💻(U+200D):1"},
		{"a\u200db", `"a\u200db"`, "a\u200d(U+200D)b"},
		{"a\ufe0f", `"a\ufe0f"`, "a\ufe0f(U+FE0F)"},
		{"a\u202eb", `"a\u202eb"`, "a[U+202E]b"},
		{"a\u3164\u2800\u00a0", `"a\u3164\u2800\u00a0"`, "a[U+3164][U+2800][U+00A0]"},
		{"a\xff\ufffd", "\"a\\xff\ufffd\"", "a[\\xff]\ufffd"},
		{" a b ", `" a b "`, " (U+0020)a b (U+0020)"},
	} {
		var page strings.Builder
		for _, p := range Pieces(c.text) {
			page.WriteString(p.Text + "(" + p.Kept + ")[" + p.Replaced + "]")
		}
		if got := strings.NewReplacer("()", "", "[]", "").Replace(page.String()); got != c.page {
			t.Errorf("%+q on a page is %+q", c.text, got)
		}
		got := Visible(c.text)
		if back, _ := strconv.Unquote(got); got != c.visible || got != c.text && back != c.text {
			t.Errorf("%+q as text is %s", c.text, got)
		}
	}
}
