package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/client"
	"github.com/taplake/taplake/schemas/demo"
	"github.com/taplake/taplake/sinks/sql/result"
	"github.com/taplake/taplake/stages/plan/planner"
)

func (a *app) demoCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "Load a small example, and show what came of it in SQL",
		Args:  cobra.NoArgs,
		RunE:  a.connected(func(cmd *cobra.Command, c *client.Client, _ []string) error { return a.demo(cmd.Context(), c) }),
	}
}

func (a *app) demo(ctx context.Context, c *client.Client) error {
	for _, source := range demo.Sources {
		if err := a.loadDemo(ctx, c, source); err != nil {
			return err
		}
	}
	for i, step := range demo.Steps {
		fmt.Fprintf(a.stdout, "\n%d. %s\n\n  %s\n\n", i+1, step.Says, strings.ReplaceAll(step.SQL, "\n", "\n  "))
		out, err := result.NewPrinter("table", a.stdout)
		if err != nil {
			return err
		}
		if err := queryAPI(ctx, c, api.QueryRequest{SQL: step.SQL, As: step.Reader}, out); err != nil {
			return err
		}
	}
	_, err := fmt.Fprintf(a.stdout, "\nThe tables stay. Try:\n\n  taplake status\n  taplake query 'SELECT * FROM providers.demo.issues'\n")
	return err
}

func (a *app) loadDemo(ctx context.Context, c *client.Client, source demo.Source) error {
	text, err := demo.Files.ReadFile(source.Plugin)
	if err != nil {
		return err
	}
	p, err := planner.Parse(text)
	if err != nil {
		return err
	}
	var request api.ApplyRequest
	if request.Plugin, err = json.Marshal(p); err != nil {
		return err
	}
	if _, err := client.Call(ctx, c, api.Apply, request); err != nil {
		return err
	}
	for i, load := range source.Loads {
		records, err := demo.Files.ReadFile(load.File)
		if err != nil {
			return err
		}
		s, err := a.newSender(ctx, p.Slug+"."+load.Tap, 0, sendOptions{load: int64(i + 1)})
		if err != nil {
			return err
		}
		if err := s.finish(ctx, s.read(ctx, load.File, bytes.NewReader(records))); err != nil {
			return err
		}
	}
	return nil
}
