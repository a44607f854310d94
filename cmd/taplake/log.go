package main

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// serverAnnotation marks a verb that runs until it is stopped, and so logs what it does.
const serverAnnotation = "server"

func (a *app) newLogger(cmd *cobra.Command) (*zap.Logger, error) {
	levelName, format := "error", "text"
	if _, server := cmd.Annotations[serverAnnotation]; server {
		levelName = "info"
		if !isTerminal(a.stderr) {
			format = "json"
		}
	}
	level, err := zapcore.ParseLevel(cmp.Or(a.logLevel, levelName))
	if err != nil {
		return nil, fmt.Errorf("--log-level is debug, info, warn or error, not %q", a.logLevel)
	}
	config := zap.NewProductionEncoderConfig()
	config.EncodeTime, config.EncodeDuration = zapcore.ISO8601TimeEncoder, zapcore.StringDurationEncoder
	var encoder zapcore.Encoder
	switch cmp.Or(a.logFormat, format) {
	case "text":
		encoder = zapcore.NewConsoleEncoder(config)
	case "json":
		encoder = zapcore.NewJSONEncoder(config)
	default:
		return nil, fmt.Errorf("--log-format is text or json, not %q", a.logFormat)
	}
	return zap.New(zapcore.NewCore(encoder, zapcore.Lock(zapcore.AddSync(a.stderr)), level)), nil
}
