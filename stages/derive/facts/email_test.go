package facts

import "testing"

func TestEmail(t *testing.T) {
	for text, want := range map[string]string{
		" First.Last+tag@Example.COM\n": "first.last+tag@example.com",
		"E\u0301@x.test":                "é@x.test",
		"o'x@host":                      "o'x@host",
		"":                              "",
		"none":                          "",
		"@x.test":                       "",
		"a@":                            "",
		"a@b@x.test":                    "",
		"a b@x.test":                    "",
		"<a@x.test>":                    "",
	} {
		if got := Email(text); got != want {
			t.Errorf("Email(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestAResourceSurvivesItsToken(t *testing.T) {
	for _, r := range []Resource{{"a/b", "c"}, {"a", "b/c"}, {"a%2Fb", "%"}} {
		if got := ParseResource(r.Token()); got != r {
			t.Errorf("%v came back as %v", r, got)
		}
	}
}
