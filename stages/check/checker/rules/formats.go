package rules

import (
	"bytes"

	"github.com/santhosh-tekuri/jsonschema/v5"

	"github.com/taplake/taplake/stages/check/checker/tape"
)

// usual recognizes the everyday values of a format, all of which the library accepts too. The
// library, which takes twenty times as long and allocates, decides about any other value.
var usual = map[string]func([]byte) bool{
	"email": isUsualEmail, "hostname": isUsualHost, "uuid": isUUID,
	"uri": isUsualURL, "iri": isUsualURL, "uri-reference": isUsualURL, "iri-reference": isUsualURL,
	"uri-template": isUsualTemplate,
}

// formatTest is the test of a string, or nil for an unknown format.
func formatTest(name string) test {
	library, quick := jsonschema.Formats[name], usual[name]
	switch {
	case library == nil:
		return nil
	case libraryFormats[name] != nil:
		return func(c *Validator, v tape.Value) bool {
			if c.strict {
				return library(string(c.t.Text(v)))
			}
			return isTimeText(c.t.Text(v))
		}
	}
	return func(c *Validator, v tape.Value) bool {
		text := c.t.Text(v)
		return quick != nil && quick(text) || library(string(text))
	}
}

// charset is a set of bytes.
type charset [256]bool

const alphanumerics = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

var (
	hexDigits  = charsetOf("0123456789abcdefABCDEF")
	labelChars = charsetOf(alphanumerics + "-")
	atomChars  = charsetOf(alphanumerics + "-_+'")
	hostChars  = charsetOf(alphanumerics + "-.")
	pathChars  = charsetOf(alphanumerics + "-._~/?#@:!$&'()*+,;=[]")
	urlChars   = charsetOf(alphanumerics + "-._~/?#@:!$&'()*+,;=[]{}")
)

func charsetOf(members string) *charset {
	var s charset
	for i := range len(members) {
		s[members[i]] = true
	}
	return &s
}

// span is the length of the run of members that text begins with.
func (s *charset) span(text []byte) int {
	for i, c := range text {
		if !s[c] {
			return i
		}
	}
	return len(text)
}

// dotted reports whether text is words of 1 to 63 members, with dots between them and no hyphen at their ends.
func (s *charset) dotted(text []byte) bool {
	for {
		n := s.span(text)
		if n == 0 || n > 63 || text[0] == '-' || text[n-1] == '-' {
			return false
		}
		if n == len(text) || text[n] != '.' {
			return n == len(text)
		}
		text = text[n+1:]
	}
}

func isUsualHost(text []byte) bool { return len(text) <= 253 && labelChars.dotted(text) }

func isUsualEmail(text []byte) bool {
	at := bytes.IndexByte(text, '@')
	return len(text) <= 254 && at >= 0 && at <= 64 && atomChars.dotted(text[:at]) && isUsualHost(text[at+1:])
}

func isUUID(text []byte) bool {
	if len(text) != 36 {
		return false
	}
	for i, c := range text {
		if hyphen := i == 8 || i == 13 || i == 18 || i == 23; hyphen && c != '-' || !hyphen && !hexDigits[c] {
			return false
		}
	}
	return true
}

// afterHost is what follows the host of a plain web address.
func afterHost(text []byte) (rest []byte, ok bool) {
	if rest, ok = bytes.CutPrefix(text, []byte("https://")); !ok {
		rest, ok = bytes.CutPrefix(text, []byte("http://"))
	}
	rest = rest[hostChars.span(rest):]
	return rest, ok && (len(rest) == 0 || rest[0] == '/')
}

func isUsualURL(text []byte) bool {
	rest, ok := afterHost(text)
	for ok {
		if rest = rest[urlChars.span(rest):]; len(rest) == 0 {
			return true
		}
		ok, rest = len(rest) >= 3 && rest[0] == '%' && hexDigits[rest[1]] && hexDigits[rest[2]], rest[1:]
	}
	return false
}

// isUsualTemplate takes a plain web address whose braces come in pairs.
func isUsualTemplate(text []byte) bool {
	rest, ok := afterHost(text)
	for want := byte('{'); ok; want ^= '{' ^ '}' {
		if rest = rest[pathChars.span(rest):]; len(rest) == 0 {
			return want == '{'
		}
		ok, rest = rest[0] == want, rest[1:]
	}
	return false
}
