package limits

// Derive's state.
const (
	// DeriveStateBytes is the memory for what a process's derive remembers of each row. Above it, that spills to disk.
	DeriveStateBytes = 320 << 20
	// DeriveListBytes is the memory for the rows of access.openings that a round is changing. Above it, they are written early.
	DeriveListBytes = 160 << 20
)
