package plugin

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/taplake/taplake/pipeline/limits"
)

var (
	// A slug has no doubled or final underscore, so that <connection>__<tap> splits in one way only.
	slugPattern  = regexp.MustCompile(`^[\p{Ll}\p{Lo}\p{Nd}]([_-]?[\p{Ll}\p{Lo}\p{Lm}\p{M}\p{Nd}])*$`)
	topicPattern = regexp.MustCompile(`^[A-Za-z0-9._-]{1,249}$`)

	reservedSchemas = []string{"identity", "access", "catalog", "quarantine", "information_schema", "pg_catalog"}
)

// ReservedName reports whether a name is that of a built-in SQL schema, which no connection may have.
func ReservedName(name string) bool { return slices.Contains(reservedSchemas, name) }

// CheckConnectionName says why a name cannot be that of a connection, which is its SQL schema too.
func CheckConnectionName(name string) error {
	if ReservedName(name) {
		return fmt.Errorf("the connection name %s is reserved for a built-in schema; choose another with --connection", name)
	}
	if err := checkSlug(name); err != nil {
		return fmt.Errorf("the connection name %w", err)
	}
	return nil
}

func checkSlug(name string) error {
	if len(name) > limits.NameBytes {
		return errLongName
	}
	if !slugPattern.MatchString(name) {
		return fmt.Errorf("%q cannot name a SQL schema; use lower-case letters and digits, with single _ or - between them", name)
	}
	return nil
}

var errLongName = fmt.Errorf("is longer than %d bytes; shorten it", limits.NameBytes)

func checkTapName(name string) error {
	switch {
	case len(name) > limits.NameBytes:
		return errLongName
	case strings.ContainsFunc(name, unicode.IsControl) || name != strings.TrimSpace(name):
		return fmt.Errorf("%q has a control character, or a space at one end; remove it", name)
	case !strings.ContainsFunc(name, func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }):
		return fmt.Errorf("%q has no letter or digit to name a table with; add one", name)
	}
	return nil
}

// CheckTopicName says why Kafka cannot have a topic of this name.
func CheckTopicName(name string) error {
	if !topicPattern.MatchString(name) || name == "." || name == ".." {
		return errors.New("is no Kafka topic name; use up to 249 ASCII letters, digits, dots, _ and -")
	}
	return nil
}
