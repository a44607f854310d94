// Package limits names every bound that a user can reach, with what happens at it.
// The table in docs/limits.md lists the same bounds.
package limits

import "time"

// Records.
const (
	// RecordBytes is the largest record that is checked. A larger one is quarantined as too_large.
	RecordBytes = 8 << 20
	// RecordDepth is the deepest nesting that is checked. A deeper record is quarantined as too_deep.
	RecordDepth = 128
	// UndeclaredPaths is how many undeclared fields a shard counts by path. Further ones share one count.
	UndeclaredPaths = 1000
	// UndeclaredNameBytes is how much of an undeclared field's name is counted. The rest is cut off.
	UndeclaredNameBytes = 256
	// RecordRowBytes is the most that the rows of one record may take. Above it, the record is quarantined as too_large.
	RecordRowBytes = 32 << 20
	// RecordReasons is the most rules that one record may break. Above it, the record is quarantined as too_large.
	RecordReasons = 250_000
	// SchemaRules is how many rules the allOf and $ref of one schema may combine into. With more, its tap stops.
	SchemaRules = 200_000
)

// Change streams and their inference.
const (
	// ChangeBytes is the largest change event, with its schema and its row before and after. A larger one is quarantined as too_large.
	ChangeBytes = 3 * RecordBytes
	// ConnectSchemas is how many embedded schemas a partition's checker knows by their bytes. Others are parsed again.
	ConnectSchemas = 16
	// ConnectSchemaBytes is the size of those schemas together. Above it, the one that was used longest ago goes.
	ConnectSchemaBytes = 1 << 20
	// ConnectDecimalDigits bounds the scale of a decimal that comes as bytes, and its length in base64. A greater one is not converted.
	ConnectDecimalDigits = 1000
	// SampledMessages is how many messages of a topic infer reads, half of them its oldest and half its newest.
	SampledMessages = 2000
	// SampledBytes is the size of the messages that infer takes from a topic. At it, each partition gives no more.
	SampledBytes = 16 << 20
	// SampleTime is how long infer reads one topic. Then it goes by what it has.
	SampleTime = 30 * time.Second
)

// Plugins and plans.
const (
	// DocumentBytes is the largest plugin, schema or config file. A larger one is refused.
	DocumentBytes = 16 << 20
	// DocumentDepth is the deepest nesting in such a file. A deeper one is refused.
	DocumentDepth = 256
	// DocumentValues is how many values such a file holds with its YAML aliases written out. More are refused.
	DocumentValues = 1_000_000
	// Subschemas is how many subschemas a tap's schema reaches, and how many apply to one value. More are refused.
	Subschemas = 20_000
	// SchemaCopies is how many properties and enum values a tap's schema repeats through references. More are refused.
	SchemaCopies = 2_000_000
	// SchemaNumberDigits bounds the length and the exponent of a number in a schema's keyword. More is refused.
	SchemaNumberDigits = 400
	// PluginTaps is how many taps a plugin has. More are refused.
	PluginTaps = 1000
	// PluginFields is how many fields the taps of a plugin have together. More are refused.
	PluginFields = 200_000
	// PlannedFields is how many fields a tap has at all levels. With more, its deepest levels become JSON.
	PlannedFields = 10_000
	// PlannedDepth is the deepest level with typed fields. Objects and arrays there become JSON.
	PlannedDepth = 32
	// FormerNames is how many names the x-formerly of a tap list together. More are refused.
	FormerNames = 1000
	// FollowedColumns is how many columns a tap gives to undeclared fields. Further fields stay undeclared.
	FollowedColumns = 500
	// NameBytes is the longest slug, connection name or tap name. A longer one is refused.
	NameBytes = 100
	// IdentifierBytes is the longest table or column name. A longer one is cut, and ends in a hash.
	IdentifierBytes = 128
)

// Kafka.
const (
	// MessageBytes is max.message.bytes on the topics that taplake creates. The broker refuses more.
	MessageBytes = 64 << 20
	// BatchBytes is the size of source records at which check closes a batch, with the Kafka batch that reaches it.
	BatchBytes = 4 << 20
	// CheckedBytes is how far a tap's check may run ahead of its last commit. There, check waits.
	CheckedBytes = 2 << 30
	// ExpandedBatchBytes is the most that one compressed Kafka batch may hold. At a larger one, its tap fails.
	ExpandedBatchBytes = 256 << 20
	// FetchBytes is the memory that a process spends on fetching ahead. Near it, fetches get smaller.
	FetchBytes = 64 << 20
	// QuarantineTopicBytes is what a quarantine topic keeps on the embedded broker. Above it, the oldest messages go.
	QuarantineTopicBytes = 256 << 20
)

// Merge.
const (
	// FileBytes is the size at which a data file is closed and the next one begun.
	FileBytes = 64 << 20
	// WriteBufferBytes is the memory that a process spends on unwritten files. Above it, files close early.
	WriteBufferBytes = 192 << 20
	// IndexBytes is the default memory for the key indexes of a process. Above it, they spill to disk.
	IndexBytes = 192 << 20
	// Shards is the most shards of a tap. More are refused.
	Shards = 256
	// Snapshots is how many of a table's latest snapshots are never thinned. Raw and derived tables keep no others.
	Snapshots = 20
	// SnapshotsUnthinned is how many snapshots a tap's table has before they are thinned to those of round times.
	SnapshotsUnthinned = 64
	// CommitLogAge is how long a commit waits for derive and publish. One that is further behind reads the tap whole.
	CommitLogAge = 7 * 24 * time.Hour
	// RebuildFailures is how often a rebuild may fail and start again. Then it is FAILED.
	RebuildFailures = 5
)

// The API.
const (
	// RequestBytes is the largest JSON body of a request. A larger one gets 413.
	RequestBytes = 32 << 20
	// PageItems is the most items that a page of a list can be asked to hold. More gets 400.
	PageItems = 1000
	// DefaultPageItems is the size of a page when the request gives none.
	DefaultPageItems = 100
	// ListedRecordBytes is how much of a refused record the quarantine list shows. The table has the rest.
	ListedRecordBytes = 64 << 10
	// ErasedKeys is how many keys one request may erase or let in again. More are refused.
	ErasedKeys = 100_000
)

// Files.
const (
	// FileRecordBytes is the most that is read of one record in a file. A longer JSON record is cut
	// there and quarantined; a longer CSV row stops the file.
	FileRecordBytes = 32 << 20
	// FileLookaheadBytes is how far a CSV file is read ahead to learn how it writes dates and numbers.
	// A cell that is still in doubt stops the file.
	FileLookaheadBytes = 8 << 20
	// InferredFields is how many top-level fields infer declares. Further ones stay undeclared.
	InferredFields = 2000
	// InferredKeys is how many values of a field infer compares before it takes the field for unique.
	InferredKeys = 200_000
)

// Derive.
const (
	// DeriveJoinBytes is the memory for a commit's child rows with access facts. Above it, they are read in several passes.
	DeriveJoinBytes = 96 << 20
	// AccessCacheBytes is the memory for the index behind access checks and search. Above it, files are read again.
	AccessCacheBytes = 512 << 20
	// AccessRenewal is the longest between two looks at whether a produced tap has caught up with its topic.
	AccessRenewal = 10 * time.Minute
	// AccessLead is the most by which derive closes a tap's access before it expires.
	AccessLead = time.Minute
	// LostFileCheck is how often the files of the derived and catalog tables are looked for, and a tap that cannot be read is tried.
	LostFileCheck = 20 * time.Second
)

// Publish and search.
const (
	// QualityBytes is the memory for what the quality checks of a process remember. Above it, that spills to disk.
	QualityBytes = 64 << 20
	// SearchBatchBytes is how much text is indexed at once. Above it, the next batch starts.
	SearchBatchBytes = 2 << 20
	// SearchJoinBytes is the memory for a commit's child rows with text. Above it, they are read in several passes.
	SearchJoinBytes = 64 << 20
	// SearchPhraseWords is how far into a document phrases are found. Beyond it, single words are.
	SearchPhraseWords = 250_000
	// SearchWords is how many words a search has. More are refused.
	SearchWords = 128
	// SearchQuestionBytes is the length of a question. A longer one is refused.
	SearchQuestionBytes = 8 << 10
	// SearchMarkdownBytes is how much Markdown is parsed at once. A longer text is cut between paragraphs.
	SearchMarkdownBytes = 64 << 10
	// SearchWait is how long a search waits for an index that is being built. Then it answers without it, and says so.
	SearchWait = 5 * time.Second
	// PassageBytes is how much text gets one vector, which is about the 256 tokens that the smallest models read. Longer text is cut up.
	PassageBytes = 1200
	// EmbedBatch is how many passages one request has. More go in the next.
	EmbedBatch = 32
	// EmbedDimensions is how many a model's vectors have. One with more is refused.
	EmbedDimensions = 16384
	// EmbedTimeout is how long a request for passages takes. Then it is tried again with fewer.
	EmbedTimeout = 30 * time.Second
	// QuestionEmbedWait is how long a question waits for its vector. Then it is answered by words, and told so.
	QuestionEmbedWait = 5 * time.Second
	// LoadEmbedWait is how long the wait for a load goes on for its vectors. Then it ends, and they follow.
	LoadEmbedWait = 90 * time.Second
	// VectorFileBytes is the size of a file of vectors, and so of what publish holds of them. Above it, the next file starts.
	VectorFileBytes = 32 << 20
)

// Queries in the embedded engine.
const (
	// QueriesAtOnce is how many queries a process runs together. Further ones wait.
	QueriesAtOnce = 4
	// QueryMemoryBytes is the memory of one query. Above it the query spills to disk, or fails if it cannot.
	QueryMemoryBytes = 1 << 30
	// QueryProcessBytes is all that the system gives the process of one query, on Linux. At it the query fails.
	QueryProcessBytes = 2 << 30
	// QueryDiskBytes is how much one query may spill, may fetch from S3, and may answer. Above it, it fails.
	// Answers that wait to be read have as much together, and then the oldest is dropped.
	QueryDiskBytes = 16 << 30
	// SurveyRows is the longest answer to a query of information_schema. A longer one is refused.
	SurveyRows = 1_000_000
	// QueryTime is the longest that a query runs. Then it fails.
	QueryTime = 10 * time.Minute
)

// Sync.
const (
	// ResponseBytes is the default for the largest page. A larger one fails the sync.
	ResponseBytes = 64 << 20
	// ExportBytes is the largest CSV or JSON Lines response, which goes to disk. A larger one fails the sync.
	ExportBytes = 32 << 30
	// SecretBytes is the largest file that holds a secret. A larger one fails the sync.
	SecretBytes = 1 << 20
	// EmptyPages is how many empty pages in a row a sync passes while the source promises more. After that it fails.
	EmptyPages = 1000
	// RetryAfterSeconds is the longest that a source can ask a sync to wait. Asked for more, it fails.
	RetryAfterSeconds = 65 * 60
	// FailingParents is how many parents may newly fail in a row. Then the sync tries no more of them.
	FailingParents = 250
	// UnreadParents is how many parents a sync can leave unread and still delete within the others. With more, it deletes nothing.
	UnreadParents = 30_000
	// OverlapEvents is how many events of one parent a sync remembers from the overlap. Earlier ones are sent again.
	OverlapEvents = 500_000
	// SpareEvents is how many events a tap remembers in all, if the overlap has fewer. Any before those is taken for sent.
	SpareEvents = 50_000
	// SyncRuns is how many of a tap's syncs are remembered. Older ones are dropped.
	SyncRuns = 20
)
