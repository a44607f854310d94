package facts

import (
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// Email is the form in which emails are compared: trimmed, composed and in lower case. It is empty
// for text that is not an email.
func Email(text string) string {
	if strings.Count(text, "@") != 1 {
		return ""
	}
	if !plain(text) {
		if text = fold(text); strings.ContainsFunc(text, notInEmail) {
			return ""
		}
	}
	local, domain, _ := strings.Cut(text, "@")
	if local == "" || domain == "" || domain[0] == '.' || strings.HasSuffix(domain, ".") {
		return ""
	}
	return text
}

// plain reports that text has only the characters of most emails, which folding leaves as they are.
func plain(text string) bool {
	for _, c := range []byte(text) {
		if (c < 'a' || c > 'z') && (c < '0' || c > '9') && c != '@' && c != '.' && c != '-' && c != '_' {
			return false
		}
	}
	return true
}

// DomainOf is the part of an email after its @.
func DomainOf(email string) string { return email[strings.IndexByte(email, '@')+1:] }

func fold(text string) string { return strings.ToLower(norm.NFC.String(strings.TrimSpace(text))) }

func notInEmail(r rune) bool {
	switch r {
	case '<', '>', '(', ')', ',', ';', ':', '"', '\\':
		return true
	}
	return unicode.IsSpace(r) || unicode.IsControl(r)
}
