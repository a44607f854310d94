package api

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"
)

// Probes serves /healthz, /readyz and /metrics with no token, for a port that only operators reach.
// With lag, a scrape also measures every tap. Workers leave that to the API, or each would repeat it.
func (s *Server) Probes(lag bool) http.Handler {
	mux := http.NewServeMux()
	for _, e := range []Endpoint{Health.endpoint(), Ready.endpoint()} {
		mux.Handle(e.Method+" "+e.Path, s.handle(e))
	}
	mux.HandleFunc(Scrape.Method+" "+Scrape.Path, func(w http.ResponseWriter, r *http.Request) {
		gather := s.Metrics.Registry.Gather
		if lag {
			gather = func() ([]*dto.MetricFamily, error) { return s.gather(r.Context()) }
		}
		promhttp.HandlerFor(prometheus.GathererFunc(gather), promhttp.HandlerOpts{}).ServeHTTP(w, r)
	})
	return mux
}
