package api

import (
	"net/http"
	"sync"
	"time"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/sinks/verify"
)

// VerifyRequest picks what to verify.
type VerifyRequest struct {
	Connection string `query:"connection" json:"-" doc:"Only this connection's taps, and none of the derived tables"`
}

// Verify reads every file of the workspace, so it can take long. Its reply may begin with spaces, which keep proxies from ending it.
var Verify = Route[VerifyRequest, verify.Report]{
	Name: "verify", Method: http.MethodPost, Path: "/api/verify", Needs: Admin,
	Summary: "Check that every file which a table, index or key log names reads, and that row counts agree with the key index",
	Handle: func(c *Call, in VerifyRequest) (verify.Report, error) {
		defer c.keepReplyAlive()()
		c.verifying.Lock() // one at a time bounds the memory
		defer c.verifying.Unlock()
		return verify.Run(c, c.Lake, control.Extent{Workspace: c.Workspace, Connection: in.Connection})
	},
}

// keepReplyAlive writes a space from time to time until stop.
func (c *Call) keepReplyAlive() (stop func()) {
	const every = 15 * time.Second
	done := make(chan struct{})
	var writing sync.WaitGroup
	writing.Go(func() {
		for tick := time.Tick(every); ; {
			select {
			case <-done:
				return
			case <-tick:
			}
			c.Response.Header().Set("Content-Type", jsonType)
			_, _ = c.Response.Write([]byte(" ")) // a caller who has gone ends the call's context
			_ = http.NewResponseController(c.Response).Flush()
		}
	})
	return func() {
		close(done)
		writing.Wait()
	}
}
