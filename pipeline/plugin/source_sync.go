package plugin

import "encoding/json"

// Sync says when and how much a sync reads.
type Sync struct {
	// Mode is full, the default, to read every record each time, or incremental to read changes.
	Mode string `json:"mode,omitempty" enum:"full,incremental"`
	// CursorField is the record's change time. It orders versions when no field is marked to.
	CursorField string `json:"cursorField,omitempty"`
	// Every is the time between syncs. Without it the tap is synced only on request.
	Every Duration `json:"every,omitempty"`
	// Lookback is taken off the watermark, for sources whose changes show late.
	Lookback Duration `json:"lookback,omitempty"`
	// MaxLookbackDays is how far back the first incremental sync reads.
	MaxLookbackDays int `json:"maxLookbackDays,omitempty" min:"1"`
	// IncrementalParams says how the time window is sent.
	IncrementalParams *IncrementalParams `json:"incrementalParams,omitempty"`
	// AsyncQuery is for a source that answers through a job.
	AsyncQuery *AsyncQuery `json:"asyncQuery,omitempty"`
}

// IncrementalParams says how the time window is sent.
type IncrementalParams struct {
	// FilterType is where the window goes.
	FilterType string `json:"filterType" required:"true" enum:"simple,query_template,body_filter"`
	// SinceParam is the query parameter for the window's start, with simple.
	SinceParam string `json:"sinceParam,omitempty"`
	// UntilParam is the query parameter for the window's end, with simple.
	UntilParam string `json:"untilParam,omitempty"`
	// Param is the query parameter that takes the template, with query_template.
	Param string `json:"param,omitempty"`
	// Template is a search string with placeholders for the window, with query_template.
	Template string `json:"template,omitempty"`
	// Path is the place in the JSON body for the window's start, with body_filter.
	Path string `json:"path,omitempty"`
	// Format is how times are spelled. The default is RFC 3339 in UTC.
	Format string `json:"format,omitempty"`
}

// AsyncQuery is a job that is created, polled until it is done, and then fetched.
type AsyncQuery struct {
	// Create starts the job.
	Create RESTConfig `json:"create" required:"true"`
	// Poll asks for its state.
	Poll RESTConfig `json:"poll" required:"true"`
	// Fetch reads its result.
	Fetch RESTConfig `json:"fetch" required:"true"`
	// JobIDPath is where the job's ID is in the answer to create.
	JobIDPath string `json:"jobIdPath" required:"true"`
	// StatePath is where the job's state is in the answer to poll.
	StatePath string `json:"statePath" required:"true"`
	// DoneValues are the states in which the result is ready.
	DoneValues []string `json:"doneValues" required:"true"`
	// FailedValues are the states in which it never will be.
	FailedValues []string `json:"failedValues,omitempty"`
	// PollEvery is the time between polls.
	PollEvery Duration `json:"pollEvery,omitempty"`
	// Timeout is how long the job may take.
	Timeout Duration `json:"timeout,omitempty"`
}

// ResponseExtraction finds the records in a response, and the key in a record.
type ResponseExtraction struct {
	// ResponsePath is where the records are in a response, with dots between names.
	ResponsePath string `json:"responsePath,omitempty"`
	// MissingPath is empty for a source that leaves out an empty list. The default is fail.
	MissingPath string `json:"missingPath,omitempty" enum:"fail,empty"`
	// WrapScalarAs makes a record of each bare value in the list, with the value in this field.
	WrapScalarAs string `json:"wrapScalarAs,omitempty"`
	// PrimaryKey is the field that identifies a record, with dots between nested names.
	PrimaryKey string `json:"primaryKey,omitempty"`
	// SyntheticPrimaryKey makes a key for records that have none.
	SyntheticPrimaryKey *SyntheticPrimaryKey `json:"syntheticPrimaryKey,omitempty"`
}

// SyntheticPrimaryKey is a key made by hashing other fields.
type SyntheticPrimaryKey struct {
	// Fields are the fields to hash. A single "*" stands for every other top-level field.
	Fields []string `json:"fields,omitempty"`
	// FieldsConfigKey names a list in the connection's config that replaces fields.
	FieldsConfigKey string `json:"fieldsConfigKey,omitempty"`
	// Separator goes between the values. The default is "|".
	Separator string `json:"separator,omitempty"`
	// OutputField holds the hash. The default is the primaryKey field.
	OutputField string `json:"outputField,omitempty"`
}

// ParentContextField is a value copied from the parent's record.
type ParentContextField struct {
	// From is the field of the parent's record.
	From string `json:"from" required:"true"`
	// To is the field of this tap's record.
	To string `json:"to" required:"true"`
}

// ResponseRule says what to do with the responses that meet all of its conditions.
type ResponseRule struct {
	// Status lists the HTTP statuses that match.
	Status []int `json:"status,omitempty" min:"100" max:"599"`
	// BodyContains is text that the body must hold.
	BodyContains string `json:"bodyContains,omitempty"`
	// BodyPath is a place in the JSON body that must have a value.
	BodyPath string `json:"bodyPath,omitempty"`
	// Equals is the value that must be at bodyPath.
	Equals json.RawMessage `json:"equals,omitempty"`
	// Action is what to do.
	Action string `json:"action" required:"true" enum:"retry,empty,skipParent,fail"`
}
