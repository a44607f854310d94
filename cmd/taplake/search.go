package main

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/api/client"
	"github.com/taplake/taplake/api/finder"
	"github.com/taplake/taplake/cmd/taplake/internal/cli"
	"github.com/taplake/taplake/cmd/taplake/internal/connect"
	"github.com/taplake/taplake/cmd/taplake/internal/output"
	"github.com/taplake/taplake/pipeline/limits"
)

func searchCommand(to *connect.Target) *cobra.Command {
	var request api.SearchRequest
	var inCatalog, asJSON, all bool
	var page int
	cmd := &cobra.Command{
		Use:   "search TEXT",
		Short: "Find rows by their text, or tables and columns by their descriptions",
		Example: `  taplake search 'refund "wrong size"'
  taplake search --ask 'why was the order refunded twice?'
  taplake search refund --as reader@example.com --json
  taplake search revenue --catalog`,
		Args: cobra.MinimumNArgs(1),
		PreRunE: func(cmd *cobra.Command, _ []string) error {
			if err := cli.CheckReader(cmd, "as", request.As); err != nil {
				return err
			}
			switch {
			case request.Limit < 1 || request.Limit > limits.PageItems:
				return cli.Usagef("--limit is from 1 to %d; --page and --all show more hits", limits.PageItems)
			case page < 1:
				return cli.Usagef("--page is 1 or more")
			case all && (cmd.Flags().Changed("page") || cmd.Flags().Changed("limit")):
				return cli.Usagef("--all shows every hit, so it takes neither --page nor --limit")
			case request.Ask && inCatalog:
				return cli.Usagef("--ask searches rows; search the catalog by words")
			}
			return nil
		},
		RunE: to.Run(func(ctx context.Context, c *client.Client, args []string) error {
			request.Text = strings.Join(args, " ")
			if all {
				request.Limit, page = limits.PageItems, everyPage
			}
			hits, err := searchPages(ctx, c, request, inCatalog, page)
			if err != nil {
				return err
			}
			if len(hits.Pending) > 0 {
				output.Warn("not searched, as their index is being built: " + strings.Join(hits.Pending, ", ") + "; `taplake status --wait` waits for that")
			}
			output.Warn(hits.Notices...)
			if hits.NextCursor != nil && !asJSON {
				defer output.Note("there are more hits; --page %d shows the next", page+1)
			}
			return output.List(hits.Items, asJSON, []any{"TABLE", "KEY", "SNIPPET"}, func(h finder.Hit) []any { return []any{h.Table, h.Key, h.Snippet} })
		}),
	}
	f := cmd.Flags()
	f.BoolVar(&request.Ask, "ask", false, "take the text as a question: a hit needs only some of its words, in any of their forms")
	f.StringVar(&request.As, "as", "", "find only what this `email` could open in the source")
	f.BoolVar(&inCatalog, "catalog", false, "search the names, titles, descriptions and purposes of tables and columns")
	f.StringVar(&request.Connection, "connection", "", "only in the connection with this `name`")
	f.IntVar(&request.Limit, "limit", limits.DefaultPageItems, "the most hits on a page")
	f.IntVar(&page, "page", 1, "which page of hits to show")
	f.BoolVar(&all, "all", false, "show every hit, in place of --limit and --page")
	f.BoolVar(&asJSON, "json", false, "print one JSON object a line")
	return cmd
}

const everyPage = 0

// searchPages gives the hits of one page, counted from 1, or of everyPage. The rest of the reply is that of the last it read.
func searchPages(ctx context.Context, c *client.Client, request api.SearchRequest, inCatalog bool, wanted int) (api.Hits, error) {
	if wanted == everyPage && !inCatalog {
		return client.SearchAll(ctx, c, request)
	}
	var items []finder.Hit
	var pending []string
	for page := 1; ; page++ {
		hits, err := search(ctx, c, request, inCatalog)
		if pending = append(pending, hits.Pending...); page == wanted || wanted == everyPage {
			items = append(items, hits.Items...)
		}
		if err != nil || page == wanted || hits.NextCursor == nil {
			hits.Items, hits.Pending = items, slices.Compact(slices.Sorted(slices.Values(pending)))
			return hits, err
		}
		request.Cursor = *hits.NextCursor
	}
}

func search(ctx context.Context, c *client.Client, request api.SearchRequest, inCatalog bool) (api.Hits, error) {
	if inCatalog {
		return client.Call(ctx, c, api.SearchCatalog, request.SearchTerms)
	}
	return client.Call(ctx, c, api.SearchRows, request)
}
