package database

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/taplake/taplake/pipeline/plugin"
	"github.com/taplake/taplake/stages/sync/feed"
	"github.com/taplake/taplake/stages/sync/jsonpath"
)

// statement gives the SELECT for a call. Every value in it is a parameter.
func (d dialect) statement(call *feed.Call) (query string, args []any, err error) {
	bind := func(value []byte) string {
		if args = append(args, d.argument(value)); d.numbered {
			return "$" + strconv.Itoa(len(args))
		}
		return "?"
	}
	from, err := d.from(call, bind)
	if err != nil {
		return "", nil, err
	}
	query = "SELECT * FROM " + from + " AS taplake_row"
	if d.selectsJSON {
		query = "SELECT row_to_json(taplake_row)::text FROM " + from + " AS taplake_row"
	}
	if since := call.Window.Since; !since.IsZero() {
		column, epoch := "taplake_row."+d.identifier(call.Tap.Sync.CursorField), feed.CursorOf(call.Tap, call.Plan).Epoch
		var bound string
		if since.Count != nil || epoch != "" {
			bound = bind(since.JSON(epoch))
		} else {
			column, bound = fmt.Sprintf(d.instant, column), fmt.Sprintf(d.instant, bind(jsonpath.Quote(since.Time.UTC().Format(d.timeLayout))))
		}
		// A row with no change time may have changed at any time.
		query += fmt.Sprintf(" WHERE %s >= %s OR %[1]s IS NULL", column, bound)
	}
	return query, args, nil
}

func (d dialect) from(call *feed.Call, bind func([]byte) string) (string, error) {
	config := call.Option.Database
	if config.Table != "" {
		table, err := call.Scope.Text(config.Table)
		parts := strings.Split(table, ".")
		for i := range parts {
			parts[i] = d.identifier(parts[i])
		}
		return strings.Join(parts, "."), err
	}
	query, err := call.Scope.Expand(config.Query, func(before string, _ plugin.Placeholder, value []byte) (string, error) {
		if strings.HasSuffix(before, "'") {
			return "", errors.New("becomes a parameter of the query; remove the quotes around it")
		}
		return bind(value), nil
	})
	return "(\n" + strings.TrimRight(query, "; \t\r\n") + "\n)", err
}

func (d dialect) identifier(name string) string {
	return d.quote + strings.ReplaceAll(name, d.quote, d.quote+d.quote) + d.quote
}

// argument keeps a fraction as text, so that it loses no digit.
func (d dialect) argument(value []byte) any {
	text := string(value)
	if n, err := strconv.ParseInt(text, 10, 64); err == nil && !d.numbered {
		return n
	}
	if (text == "true" || text == "false") && !d.numbered {
		return text == "true"
	}
	return jsonpath.Text(value)
}
