package connect

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/cmd/taplake/internal/output"
	"github.com/taplake/taplake/pipeline/runtime/worker"
)

const (
	probeEvery    = 2 * time.Second
	probePatience = 5 * time.Second
)

// watched warns of a server that hangs. Some calls are slow by nature, so while one waits it asks whether the server is there.
// It never gives a call up, since the server may yet carry that out.
type watched struct {
	*http.Transport
	url string
}

func (w watched) RoundTrip(request *http.Request) (*http.Response, error) {
	waiting, answered := context.WithCancel(request.Context())
	defer answered()
	go func() {
		for worker.Sleep(waiting, probeEvery) {
			if w.hangs(waiting) {
				output.Warn("the server at " + request.URL.Host + " does not answer; still waiting. It may yet do what was asked, even if you interrupt this")
				return
			}
		}
	}()
	return w.Transport.RoundTrip(request)
}

// hangs passes over every other failure, which the call itself reports.
func (w watched) hangs(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, probePatience)
	defer cancel()
	probe, err := http.NewRequestWithContext(ctx, api.Health.Method, strings.TrimRight(w.url, "/")+api.Health.Path, nil)
	if err != nil {
		return false
	}
	response, err := w.Transport.RoundTrip(probe)
	if err != nil {
		return errors.Is(ctx.Err(), context.DeadlineExceeded)
	}
	_ = response.Body.Close() // any answer will do
	return false
}
