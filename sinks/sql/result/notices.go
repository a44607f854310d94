package result

// Noticer is a Writer that also takes what the asker should know of an answer, such as why a table shows no rows.
type Noticer interface {
	Writer
	// Notice comes before Begin.
	Notice(text string)
}

// Notify hands notices to a Writer, if it takes any.
func Notify(out Writer, notices ...string) {
	if noticer, ok := out.(Noticer); ok {
		for _, text := range notices {
			noticer.Notice(text)
		}
	}
}

// WithNotices adds to a Writer a function that takes the notices.
func WithNotices(out Writer, notice func(text string)) Noticer { return noticing{out, notice} }

type noticing struct {
	Writer
	notice func(string)
}

// Notice implements Noticer.
func (n noticing) Notice(text string) { n.notice(text) }
