package bus

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A tap's topic is <prefix>.<workspace>.<connection>.<tap>, and every internal name is <prefix>-<name>.
// Kafka never takes - for . or _, so the two cannot collide.

const (
	maxTopicName     = 249
	quarantineSuffix = ".quarantine"
	hashDigits       = 8
)

var (
	refusedInName = regexp.MustCompile(`[^a-zA-Z0-9._-]+`)
	validPrefix   = regexp.MustCompile(`^[a-zA-Z0-9-]{1,64}$`)
)

func checkPrefix(prefix string) error {
	if !validPrefix.MatchString(prefix) {
		return fmt.Errorf("the Kafka prefix %q must be at most 64 ASCII letters, digits and hyphens", prefix)
	}
	return nil
}

// CheckTopicName says why Kafka would refuse a name, or nil.
func CheckTopicName(name string) error {
	if name == "" || name == "." || name == ".." || len(name) > maxTopicName || refusedInName.MatchString(name) {
		return fmt.Errorf("%q cannot name a Kafka topic: use up to %d ASCII letters, digits, dots, underscores and hyphens", name, maxTopicName)
	}
	return nil
}

// Internal is the full name of an internal topic or of a consumer group.
func (b *Bus) Internal(name string) string { return b.config.Prefix + "-" + name }

// CheckedTopic names the topic that carries a tap's batches from check to merge.
func (b *Bus) CheckedTopic(tapID string) string { return b.Internal("checked." + tapID) }

// TapTopics names a new tap's own topic and its quarantine topic. If Kafka would refuse either name,
// or confuse it with one that other taps have taken, both get a suffix from a hash.
func (b *Bus) TapTopics(workspace, connection, tap string, taken []string) (source, quarantine string) {
	free := func(name string) bool {
		return CheckTopicName(name+quarantineSuffix) == nil && !slices.ContainsFunc(taken, func(other string) bool {
			return confusable(name, other) || confusable(name+quarantineSuffix, other)
		})
	}
	parts := []string{b.config.Prefix, workspace, connection, tap}
	source = strings.Join(parts, ".")
	stem := refusedInName.ReplaceAllString(source, "-")
	stem = stem[:min(len(stem), maxTopicName-len(quarantineSuffix)-hashDigits-1)]
	for hash := sha256.Sum256([]byte(strings.Join(parts, "\x00"))); !free(source); hash = sha256.Sum256(hash[:]) {
		source = stem + "-" + hex.EncodeToString(hash[:hashDigits/2])
	}
	return source, source + quarantineSuffix
}

// confusable also ignores case, as a broker's file system may.
func confusable(a, b string) bool {
	return len(a) == len(b) && strings.EqualFold(strings.ReplaceAll(a, ".", "_"), strings.ReplaceAll(b, ".", "_"))
}
