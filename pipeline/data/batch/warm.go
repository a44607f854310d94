package batch

// Warm reads a byte of each cache line that merging some records will. Another processor decoded them, megabytes
// ago. These reads wait for memory together, where those of the merge would wait in turn. The caller must keep the result,
// or the compiler drops them.
func Warm(records []Record) (touched byte) {
	const lineBytes, mostBytes = 64, 4 << 10
	for i := range records {
		r := &records[i]
		touched += byte(r.Load) + byte(r.Offset) + byte(r.Fingerprint) + byte(len(r.Refusals)+len(r.Unchanged)+len(r.Headers))
		if len(r.Key) > 0 {
			touched += r.Key[0] + r.Key[len(r.Key)-1]
		}
		if len(r.Order) > 0 {
			touched += r.Order[0]
		}
	}
	for i := range records {
		rows := records[i].Rows
		for at := 0; at < min(len(rows), mostBytes); at += lineBytes {
			touched += rows[at]
		}
	}
	return touched
}
