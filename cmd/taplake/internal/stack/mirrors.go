package stack

import (
	"context"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/spec/plugin"
	"github.com/taplake/taplake/sinks/catalogs"
	"github.com/taplake/taplake/sinks/catalogs/glue"
	"github.com/taplake/taplake/sinks/catalogs/rest"
	"github.com/taplake/taplake/stages/mirror"
	"github.com/taplake/taplake/stages/publish"
	"github.com/taplake/taplake/stages/sync/allow"
)

// runPublish runs publish, and beside it the mirrors, which so need no process of their own.
func runPublish(ctx context.Context, s *Stack) error {
	policy, transport := s.guarded(), allow.Transport()
	policy.Stage = publish.Name
	options := mirror.Options{
		Objects: s.lake.Objects, Pace: min(s.commitEvery/2, time.Second),
		// A pointer that was put back must be found before the files that it names are deleted.
		Recheck: min(max(s.fileGrace/4, time.Second), 5*time.Minute),
		Open: func(ctx context.Context, m control.Mirror) (catalogs.Catalog, error) {
			if m.Target.Glue != nil {
				return glue.Open(ctx, m)
			}
			return rest.New(m, s.lake.Objects, transport, func() (string, error) {
				ref := plugin.SecretRef{Env: m.Target.REST.SecretEnv, File: m.Target.REST.SecretFile}
				if ref == (plugin.SecretRef{}) {
					return "", nil
				}
				return policy.For(m.Workspace).Secret(ref)
			}), nil
		},
	}
	s.tasks.Go(func() error {
		defer transport.CloseIdleConnections()
		mirror.Run(ctx, s.env, options)
		return nil
	})
	return publish.Run(ctx, s.env, s.lake, s.stateDir(publish.Name), s.embedder)
}
