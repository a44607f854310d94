package stack

import (
	"github.com/spf13/pflag"

	"github.com/taplake/taplake/cmd/taplake/internal/cli"
	"github.com/taplake/taplake/sinks/search/embedding"
)

func (c *Config) declareEmbeddings(f *pflag.FlagSet) {
	e := &c.embeddings
	f.StringVar(&e.URL, "embeddings-url", "", "`URL` of an OpenAI-compatible API, so that questions also rank by meaning; all indexed text and every question is sent there")
	f.StringVar(&e.Model, "embeddings-model", "", "`name` of its model; a change has all text embedded again")
	f.StringVar(&e.Key, "embeddings-key", "", "its API `key`; prefer TAPLAKE_EMBEDDINGS_KEY")
}

func (s *Stack) connectEmbeddings() (err error) {
	if s.embedder, err = embedding.Connect(s.embeddings); err != nil {
		return cli.Usagef("%v", err)
	}
	if s.embedder == nil && s.embeddings.Model != "" {
		s.Log.Warn("nothing is embedded, since --embeddings-model needs --embeddings-url")
	}
	return nil
}
