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
	email := fold(text)
	local, domain, _ := strings.Cut(email, "@")
	if local == "" || domain == "" || domain[0] == '.' || strings.HasSuffix(domain, ".") || strings.ContainsFunc(email, notInEmail) {
		return ""
	}
	return email
}

// DomainOf is the part of an email after its @.
func DomainOf(email string) string { return email[strings.IndexByte(email, '@')+1:] }

func fold(text string) string { return strings.ToLower(norm.NFC.String(strings.TrimSpace(text))) }

func notInEmail(r rune) bool {
	switch r {
	case '<', '>', '(', ')', ',', ';', ':', '"', '\\':
		return true
	}
	return (r <= ' ' || r > '~') && (unicode.IsSpace(r) || unicode.IsControl(r))
}
