package api

import (
	"context"
	"net/http"
	"time"

	"go.uber.org/zap"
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
