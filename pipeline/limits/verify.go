package limits

const (
	// VerifyIndexBytes is the memory in which verify reads one shard's key index. Beyond it, the index spills to disk.
	VerifyIndexBytes = 128 << 20
	// VerifyFaults is how many faults verify lists. It only counts the rest.
	VerifyFaults = 1000
)
