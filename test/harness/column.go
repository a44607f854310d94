//go:build integration || chaos || bench || browser

package harness

import "encoding/json"

// Column runs `taplake query`, whose only column must be text, and returns its values.
func (c *Cluster) Column(sql string, flags ...string) (values []string) {
	c.t.Helper()
	for _, line := range c.Query(sql, flags...) {
		var row map[string]string
		Check(c.t, json.Unmarshal([]byte(line), &row))
		for _, value := range row {
			values = append(values, value)
		}
	}
	return values
}
