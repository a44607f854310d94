package api

import (
	"context"
	"errors"
	"time"

	"github.com/taplake/taplake/pipeline/control"
)

// TapEmbeddings is how far a tap's text is embedded.
type TapEmbeddings struct {
	Model        string     `json:"model" doc:"The one that publish embeds with"`
	Waiting      int64      `json:"waiting" doc:"Rows whose text has yet to be looked at"`
	Refused      int64      `json:"refused" doc:"Passages that the endpoint did not take. They are found by their words, and tried again"`
	Problem      string     `json:"problem,omitempty" doc:"Why the endpoint fails"`
	FailingSince *time.Time `json:"failingSince,omitempty"`
}

// embeddingsModel is empty if the server has no endpoint. What is stored about vectors may then be long out of date.
func (s *Server) embeddingsModel() string {
	if s.Finder == nil || s.Finder.Embeddings == nil {
		return ""
	}
	return s.Finder.Embeddings.Model
}

// vectorsOf reads the vector index of a tap, and reports whether it has one that is in use.
func (s *Server) vectorsOf(ctx context.Context, tapID string) (x control.VectorIndex, found bool, err error) {
	if s.embeddingsModel() == "" {
		return x, false, nil
	}
	if x, err = s.DB.VectorIndexes.Get(ctx, tapID); errors.Is(err, control.ErrNotFound) {
		return x, false, nil
	}
	return x, err == nil, err
}

func (s *Server) embeddingsOf(ctx context.Context, tapID string) (*TapEmbeddings, error) {
	x, found, err := s.vectorsOf(ctx, tapID)
	if !found {
		return nil, err
	}
	return &TapEmbeddings{x.Model, x.Waiting, x.Refused, x.Problem, timeOf(x.FailingSince)}, nil
}

func (s *Server) setEmbeddingGauges(tap control.Tap, e *TapEmbeddings) {
	if e == nil {
		return
	}
	s.Metrics.EmbedWaiting.WithLabelValues(tap.Label()).Set(float64(e.Waiting))
	s.Metrics.EmbedRefused.WithLabelValues(tap.Label()).Set(float64(e.Refused))
	if failing := s.Metrics.EmbedFailing.WithLabelValues(tap.Label()); e.FailingSince != nil {
		failing.Set(time.Since(*e.FailingSince).Seconds())
	}
}
