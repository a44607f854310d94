package catalog

import "github.com/taplake/taplake/stages/publish/internal/quality"

// What others need to find the rows behind a row of catalog.quality.
type (
	// Check names a count.
	Check = quality.Count
	// FailureSearch finds the rows that it counts.
	FailureSearch = quality.Search
	// Failure is one of them.
	Failure = quality.Failure
)
