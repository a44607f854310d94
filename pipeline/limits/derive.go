package limits

// Derive's state.
const (
	// DeriveStateBytes is the memory for what a process's derive remembers of each row. Above it, that spills to disk.
	DeriveStateBytes = 320 << 20
	// DeriveListBytes is the memory for the rows of access.openings that a round is changing. Above it, they are written early.
	DeriveListBytes = 160 << 20
	// NarrowedWays is the most rows that one parent has in access.ways. A parent that needs more passes no access on.
	NarrowedWays = 10_000
)

// BroadcastRows is the most rows of a tap, with those of its parents' taps, for which every node of Trino gets all that a
// reader can open. Above it, the table's rows go between the nodes instead, which is slower and takes less memory.
const BroadcastRows = 5_000_000
