package check

import (
	"context"
	"fmt"
	"testing"

	"github.com/taplake/taplake/pipeline/worker/workertest"
)

func TestLagShowsWithNoWorkerAndGoesWithItsTap(t *testing.T) {
	r := newRig(t, 1, 2)
	r.send(0, 2)
	r.send(1, 1)
	workertest.Go(t, func(ctx context.Context) error { WatchLag(ctx, r.env); return nil })
	shows := func(want string) {
		workertest.Eventually(t, "the lag by stage is "+want, func() bool {
			families, err := r.env.Metrics.Registry.Gather()
			r.must(err)
			got := map[string]float64{}
			for _, family := range families {
				if family.GetName() == "taplake_lag_records" {
					for _, m := range family.GetMetric() {
						got[m.GetLabel()[0].GetValue()] = m.GetGauge().GetValue()
					}
				}
			}
			return fmt.Sprint(got) == want
		})
	}
	shows("map[check:3 merge:0]")
	_, err := r.env.DB.ExecContext(t.Context(), `DELETE FROM taps`)
	r.must(err)
	shows("map[]")
}
