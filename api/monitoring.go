package api

import (
	"context"
	"errors"
	"net/http"
	"net/http/pprof"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"
	"go.uber.org/zap"

	"github.com/taplake/taplake/pipeline/control"
)

// Healthy is the reply of a probe that passed.
type Healthy struct {
	Status string `json:"status"`
}

// Health answers as long as the process runs.
var Health = Route[None, Healthy]{
	Name: "health", Method: http.MethodGet, Path: "/healthz", Needs: Public,
	Summary: "Tell whether the process runs",
	Handle:  func(*Call, None) (Healthy, error) { return Healthy{"ok"}, nil },
}

// Ready answers while the database and Kafka do.
var Ready = Route[None, Healthy]{
	Name: "ready", Method: http.MethodGet, Path: "/readyz", Needs: Public,
	Summary: "Tell whether the database and Kafka answer",
	Handle:  ready,
}

const probeTimeout = 3 * time.Second

func ready(c *Call, _ None) (Healthy, error) {
	ctx, cancel := context.WithTimeout(c, probeTimeout)
	defer cancel()
	for part, ping := range map[string]func(context.Context) error{"the database": c.DB.Ping, "Kafka": c.Bus.Ping} {
		if err := ping(ctx); err != nil {
			c.Log.Warn("not ready", zap.Error(err))
			return Healthy{}, Unavailable("%s does not answer", part)
		}
	}
	return Healthy{"ok"}, nil
}

// Scrape serves the process's metrics.
var Scrape = Route[None, Written]{
	Name: "metrics", Method: http.MethodGet, Path: "/metrics", Needs: Read, Unfiltered: true,
	Summary: "Get Prometheus metrics, for the taps that the token opens",
	Handle: func(c *Call, _ None) (Written, error) {
		visible := prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) {
			families, err := c.gather(c)
			return visibleMetrics(families, c.Token), err
		})
		promhttp.HandlerFor(visible, promhttp.HandlerOpts{}).ServeHTTP(c.Response, c.Request)
		return Written{}, nil
	},
}

func visibleMetrics(families []*dto.MetricFamily, token Token) []*dto.MetricFamily {
	foreign := func(label *dto.LabelPair) bool {
		workspace, _, _ := strings.Cut(label.GetValue(), ".")
		return (label.GetName() == "tap" || label.GetName() == "mirror") && !token.Opens(workspace)
	}
	return slices.DeleteFunc(families, func(family *dto.MetricFamily) bool {
		family.Metric = slices.DeleteFunc(family.Metric, func(m *dto.Metric) bool { return slices.ContainsFunc(m.Label, foreign) })
		return len(family.Metric) == 0
	})
}

// ProfileRequest names a profile of the Go runtime.
type ProfileRequest struct {
	Name    string `path:"name" json:"-"`
	Seconds int    `query:"seconds" json:"-" doc:"How long to sample"`
}

// Profile serves pprof. The command line is left out, since it may hold a password.
var Profile = Route[ProfileRequest, Written]{
	Name: "profile", Method: http.MethodGet, Path: "/debug/pprof/{name}", Needs: Admin,
	Summary: "Get a Go profile: profile, trace, heap, allocs or goroutine",
	Handle: func(c *Call, in ProfileRequest) (Written, error) {
		switch in.Name {
		case "profile":
			pprof.Profile(c.Response, c.Request)
		case "trace":
			pprof.Trace(c.Response, c.Request)
		case "heap", "allocs", "goroutine":
			pprof.Handler(in.Name).ServeHTTP(c.Response, c.Request)
		default:
			return Written{}, NotFound("the profiles are profile, trace, heap, allocs and goroutine")
		}
		return Written{}, nil
	},
}

// gather gives the process's metrics, after it has measured the lag and the state of every tap. Doing
// that only for a scrape costs an idle server nothing.
func (s *Server) gather(ctx context.Context) ([]*dto.MetricFamily, error) {
	s.scraping.Lock()
	defer s.scraping.Unlock()
	m := s.Metrics
	for _, gauge := range []*prometheus.GaugeVec{
		m.LagRecords, m.LagSeconds, m.Stopped, m.Problems, m.Attention, m.Staleness, m.MirrorLag, m.EmbedWaiting, m.EmbedRefused, m.EmbedFailing,
	} {
		gauge.Reset()
	}
	taps, err := s.DB.Taps.All(ctx)
	if err != nil {
		s.Log.Warn("could not read the taps", zap.Error(err)) // the other metrics matter most in an outage
	}
	lags := s.measure(ctx, taps)
	for i, tap := range taps {
		s.setGauges(tap, lags[i])
	}
	stored, listErr := s.DB.Mirrors.All(ctx)
	mirrors, err := s.surveyMirrors(ctx, stored)
	if err := errors.Join(listErr, err); err != nil {
		s.Log.Warn("could not read how far behind the mirrors are", zap.Error(err))
	}
	for _, mirror := range mirrors {
		m.MirrorLag.WithLabelValues(mirror.Label()).Set(mirror.survey.Lag().Seconds())
	}
	if err := s.setStatuses(ctx, taps, lags, mirrors); err != nil {
		s.Log.Warn("could not judge the taps' health", zap.Error(err))
	}
	return m.Registry.Gather()
}

// setGauges leaves out the lag of a disabled tap, which no alert or autoscaler should act on.
func (s *Server) setGauges(tap control.Tap, lags []Lag) {
	stopped := s.Metrics.Stopped.WithLabelValues(tap.Label())
	if !tap.Enabled {
		return
	}
	if tap.Stopped != "" {
		stopped.Set(1)
	}
	for _, lag := range lags {
		s.Metrics.LagRecords.WithLabelValues(lag.Stage, tap.Label()).Set(float64(lag.Records))
		s.Metrics.LagSeconds.WithLabelValues(lag.Stage, tap.Label()).Set(lag.Seconds)
	}
}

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
