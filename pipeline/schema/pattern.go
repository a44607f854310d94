package schema

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/taplake/taplake/pipeline/document"
)

// escapes matches each escape of an ECMAScript pattern, with the argument of those that RE2 spells differently.
var escapes = regexp.MustCompile(`(?s)\\(u[0-9a-fA-F]{4}|u\{[0-9a-fA-F]+\}|c[A-Za-z]|.)`)

// toRE2 respells a pattern for package regexp. That has no lookahead, lookbehind or backreference.
func toRE2(pattern string) (string, error) {
	pattern = escapes.ReplaceAllStringFunc(pattern, func(escape string) string {
		switch {
		case len(escape) > 2 && escape[1] == 'u':
			return `\x{` + strings.Trim(escape[2:], "{}") + "}"
		case len(escape) > 2 && escape[1] == 'c':
			return fmt.Sprintf(`\x%02x`, escape[2]%32)
		}
		return escape
	})
	_, err := regexp.Compile(pattern)
	return pattern, err
}

func (r *reader) pattern(pattern string, at *document.Value) (respelled string, ok bool) {
	respelled, err := toRE2(pattern)
	if err != nil {
		r.Warnings.Add(at.Place(), "this pattern is not checked (%s); write it without lookaround or backreferences",
			strings.TrimPrefix(err.Error(), "error parsing regexp: "))
	}
	return respelled, err == nil
}

func skipsPattern(patternProperties *document.Value) bool {
	for _, pattern := range keysOf(patternProperties) {
		if _, err := toRE2(pattern); err != nil {
			return true
		}
	}
	return false
}
