package limits

import "time"

// The tools of MCP.
const (
	// ToolRequestBytes is the largest message to /mcp. A larger one gets 413.
	ToolRequestBytes = 1 << 20
	// ToolReplyBytes is the most text that a tool answers with. What is beyond it is cut, and the reply says so.
	ToolReplyBytes = 64 << 10
	// ToolRows is the most rows in a tool's reply. It says when there are more.
	ToolRows = 200
	// ToolHits is how many hits the search tool gives at once. A cursor leads to the next ones.
	ToolHits = 20
	// ToolTime is the longest that a tool runs. Then it fails, before the minute after which most clients and proxies give up.
	ToolTime = 55 * time.Second
)

// Signing in through an identity provider.
const (
	// SigningKeyAge is how long the provider's keys are used before they are read again, and so how long a withdrawn one counts.
	SigningKeyAge = 5 * time.Minute
	// SigningKeyGrace is how long they are used while the provider does not answer. Then its tokens get 503.
	SigningKeyGrace = time.Hour
)
