package limits

// UndoSelectors is the most loads, ranges of offsets or keys that one undo may name. A request for more is refused.
const UndoSelectors = 1000
