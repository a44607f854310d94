package main

import (
	"fmt"
	"strings"

	"github.com/taplake/taplake/api"
)

// droppedText says what retention has dropped from a tap, if it has any.
func droppedText(r *api.TapRetention) string {
	if r == nil {
		return ""
	}
	parts := []string{fmt.Sprintf("%d messages from raw", r.Messages)}
	if r.FirstDay != "" {
		parts = append(parts, fmt.Sprintf("%d events and %d refusals from before %s", r.Events, r.Refusals, r.FirstDay))
	}
	if r.Late > 0 {
		parts = append(parts, fmt.Sprintf("%d events that came too late", r.Late))
	}
	if r.Waiting != "" {
		return strings.Join(parts, ", ") + "; no more for now, since " + r.Waiting
	}
	return strings.Join(parts, ", ")
}
