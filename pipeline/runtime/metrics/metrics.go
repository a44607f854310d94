// Package metrics declares every Prometheus metric that taplake exports.
package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// Set is the metrics of one process. The label tap is <workspace>.<connection>.<tap>.
type Set struct {
	Registry *prometheus.Registry

	Records       *prometheus.CounterVec   // stage, tap
	Bytes         *prometheus.CounterVec   // stage, tap
	Errors        *prometheus.CounterVec   // stage, tap
	Quarantined   *prometheus.CounterVec   // tap, reason
	Erased        *prometheus.CounterVec   // tap
	CommitSeconds *prometheus.HistogramVec // stage, tap
	LagRecords    *prometheus.GaugeVec     // stage, tap
	LagSeconds    *prometheus.GaugeVec     // stage, tap
	Stopped       *prometheus.GaugeVec     // tap
	Attention     *prometheus.GaugeVec     // tap
	Problems      *prometheus.GaugeVec     // tap, cause
	Staleness     *prometheus.GaugeVec     // tap
	MirrorLag     *prometheus.GaugeVec     // mirror, which is <workspace>.<name>
	IndexKeys     *prometheus.GaugeVec     // tap, shard
	IndexBytes    *prometheus.GaugeVec     // tap, shard

	EmbedWaiting, EmbedRefused, EmbedFailing *prometheus.GaugeVec // tap
	UnembeddedQuestions                      prometheus.Counter
}

// New makes a set with a registry of its own.
func New() *Set {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	factory := promauto.With(registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Namespace: "taplake", Name: name, Help: help}, labels)
	}
	gauge := func(name, help string, labels ...string) *prometheus.GaugeVec {
		return factory.NewGaugeVec(prometheus.GaugeOpts{Namespace: "taplake", Name: name, Help: help}, labels)
	}
	return &Set{
		Registry:    registry,
		Records:     counter("records_total", "Records that a stage has taken.", "stage", "tap"),
		Bytes:       counter("bytes_total", "Bytes that a stage has taken.", "stage", "tap"),
		Errors:      counter("errors_total", "Failures after which a stage tried again.", "stage", "tap"),
		Quarantined: counter("quarantined_total", "Records and elements that check refused.", "tap", "reason"),
		Erased:      counter("erased_total", "Records that were dropped, since their keys had been erased.", "tap"),
		CommitSeconds: factory.NewHistogramVec(prometheus.HistogramOpts{
			Namespace: "taplake", Name: "commit_seconds", Help: "How long a commit takes.",
			Buckets: prometheus.ExponentialBuckets(0.01, 2.5, 9),
		}, []string{"stage", "tap"}),
		LagRecords: gauge("lag_records", "Records that wait for a stage.", "stage", "tap"),
		LagSeconds: gauge("lag_seconds", "Age of the oldest record that waits for a stage.", "stage", "tap"),
		Stopped:    gauge("tap_stopped", "1 while a tap is stopped and needs an operator.", "tap"),
		Attention:  gauge("tap_needs_attention", "1 while a tap has any problem.", "tap"),
		Problems:   gauge("tap_problem", "1 for each cause for which a tap needs attention.", "tap", "cause"),
		Staleness:  gauge("access_staleness_ratio", "Age of what a tap says about access, as a share of the age at which it closes.", "tap"),
		MirrorLag:  gauge("mirror_lag_seconds", "Age of the oldest change that a mirror lacks.", "mirror"),
		IndexKeys:  gauge("index_keys", "Keys in a shard's index.", "tap", "shard"),
		IndexBytes: gauge("index_bytes", "Memory that a shard's index holds.", "tap", "shard"),

		EmbedWaiting:        gauge("embeddings_waiting_rows", "Rows whose text has yet to be embedded.", "tap"),
		EmbedRefused:        gauge("embeddings_refused_passages", "Passages that the embeddings endpoint does not take.", "tap"),
		EmbedFailing:        gauge("embeddings_failing_seconds", "How long the embeddings endpoint has been failing.", "tap"),
		UnembeddedQuestions: counter("unembedded_questions_total", "Times that a question got no vector from the endpoint.").WithLabelValues(),
	}
}

// Forget deletes what has been counted for a tap that is gone. Gauges are deleted by whoever sets them.
func (s *Set) Forget(tap string) {
	for _, family := range []*prometheus.MetricVec{
		s.Records.MetricVec, s.Bytes.MetricVec, s.Errors.MetricVec, s.Quarantined.MetricVec, s.Erased.MetricVec, s.CommitSeconds.MetricVec,
	} {
		family.DeletePartialMatch(prometheus.Labels{"tap": tap})
	}
}
