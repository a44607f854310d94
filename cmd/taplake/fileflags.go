package main

import (
	"github.com/spf13/cobra"

	"github.com/taplake/taplake/pipeline/files"
)

// fileFlags gives a verb that reads files the flags that settle what a file leaves open.
func fileFlags(cmd *cobra.Command) *files.Options {
	o, f := new(files.Options), cmd.Flags()
	f.StringVar((*string)(&o.Form), "form", "", "`form` of the files: jsonl, json, csv or singer (default by content)")
	f.StringVar(&o.Encoding, "encoding", "", "`name` of the encoding, if not UTF-8, UTF-16 or Windows-1252")
	f.StringVar(&o.Records, "records", "", "`path` to the records in a JSON document, as in data.items")
	f.StringVar(&o.Delimiter, "delimiter", "", "CSV: the `character` between cells, or tab (default by content)")
	f.IntVar(&o.HeaderRow, "header-row", 0, "CSV: the `line` of the column names; lines above it are skipped")
	f.StringVar(&o.DateOrder, "date-order", "", "CSV: `order` in which to read 03/04/2026, dmy or mdy")
	f.StringVar(&o.DecimalMark, "decimal-mark", "", "CSV: the `mark` before a fraction, \".\" or \",\"")
	return o
}
