package position

// ClearRound takes out of a stored value, in place, what only sorts it among the earlier ones of its key. Every later
// message wins or loses against the result as it would have.
func ClearRound(stored []byte) {
	if len(stored) > 4 {
		clear(stored[:4])
	}
}
