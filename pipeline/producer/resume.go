package producer

// Resume goes on with a load that has count records already, which another Load sent.
func (l *Load) Resume(count int64) { l.count = count }
