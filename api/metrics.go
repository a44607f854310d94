package api

import (
	"net/http"
	"net/http/pprof"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"
)

// Scrape serves the process's metrics.
var Scrape = Route[None, Written]{
	Name: "metrics", Method: http.MethodGet, Path: "/metrics", Needs: Read,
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
		return label.GetName() == "tap" && !token.Opens(workspace)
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
