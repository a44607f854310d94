package api

import (
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/stages/publish"
)

// EmbeddingsMark makes a wait go on until the text is embedded, for as long as the endpoint does its part.
type EmbeddingsMark struct {
	Since int64 `json:"since,omitempty" doc:"When all else was done, in Unix milliseconds"`
}

const (
	// failurePatience is how long a wait puts up with an endpoint that fails, as one does that limits its rate.
	failurePatience = 5 * time.Second
	// silencePatience is how long it puts up with no progress, as where the endpoint hangs or no worker knows of it.
	silencePatience = 20 * time.Second
)

// embeddingsBehind gives what a mark is short of, or nil if that is nothing or there is no use in waiting.
func (c *Call) embeddingsBehind(mark *Mark, tap control.Tap) (*Lag, error) {
	model := c.embeddingsModel()
	if model == "" || mark.Embeddings == nil {
		return nil, nil
	}
	shown, err := c.DB.Publications.Progress(c, tap.ID)
	if err != nil || shown.IndexStamp == "" {
		return nil, err
	}
	x, _, err := c.vectorsOf(c, tap.ID)
	if err != nil || x.Model == model && x.Stamp == shown.IndexStamp && x.Seq >= mark.Merged.Commit {
		return nil, err
	}
	if mark.Embeddings.Since == 0 {
		mark.Embeddings.Since = time.Now().UnixMilli()
	}
	since := func(unixMilli int64) time.Duration { return time.Since(time.UnixMilli(unixMilli)) }
	progressAt, err := c.DB.VectorIndexes.ProgressAt(c, tap.Workspace, model) // a tap may have to wait for its turn
	switch {
	case err != nil, x.Model == model && x.FailingSince != 0 && since(x.FailingSince) > failurePatience,
		since(max(progressAt, mark.Embeddings.Since)) > silencePatience, mark.Load != 0 && since(mark.Embeddings.Since) > limits.LoadEmbedWait:
		return nil, err
	}
	return &Lag{Stage: publish.EmbedName, Records: max(x.Waiting, 1)}, nil
}
