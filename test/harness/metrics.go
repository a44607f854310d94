//go:build integration || chaos || bench || browser

package harness

import (
	"slices"
	"strconv"
	"strings"
)

// Metrics is what the process serves at /metrics.
func (p *Process) Metrics() string {
	p.t.Helper()
	return Must(Get(p.URL+"/metrics", "")).Get(p.t)
}

// Metric adds up the series of one name that have all the labels, each written as name="value".
func (p *Process) Metric(name string, labels ...string) (sum float64) {
	p.t.Helper()
	for _, line := range Lines(p.Metrics()) {
		lacks := func(label string) bool { return !strings.Contains(line, label) }
		if (strings.HasPrefix(line, name+"{") || strings.HasPrefix(line, name+" ")) && !slices.ContainsFunc(labels, lacks) {
			sum += Must(strconv.ParseFloat(line[strings.LastIndex(line, " ")+1:], 64)).Get(p.t)
		}
	}
	return sum
}
