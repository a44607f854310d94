package api

import (
	"fmt"

	"github.com/taplake/taplake/api/access"
	"github.com/taplake/taplake/pipeline/runtime/scope"
	"github.com/taplake/taplake/stages/publish/embeds"
)

// mostNotices keeps a workspace with many closed taps from burying a reply.
const mostNotices = 10

// withoutAudience has a notice for each searched tap that no reader sees, in one connection or with no name in all.
// It does not depend on whether those had a match.
func withoutAudience(workspace *scope.Workspace, connection string) (notices []string) {
	for _, c := range workspace.Connections {
		for _, t := range c.Taps {
			if notice := access.NoAudience(c, t); notice != "" && (connection == "" || connection == c.Name) && embeds.For(c, t) != nil {
				notices = append(notices, notice)
			}
		}
	}
	if more := len(notices) - mostNotices; more > 1 {
		notices = append(notices[:mostNotices], fmt.Sprintf("%d more taps have no audience", more))
	}
	return notices
}
