package result

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
)

func feed(t *testing.T, out Writer, columns []string, rows ...string) {
	t.Helper()
	err := out.Begin(columns)
	for _, text := range rows {
		var values []json.RawMessage
		if err == nil {
			err = json.Unmarshal([]byte(text), &values)
		}
		if err == nil {
			err = out.Row(values)
		}
	}
	if err != nil || out.End() != nil {
		t.Fatal(err)
	}
}

var (
	columns = []string{"=text", "n", "n"}
	rows    = []string{
		`["=1+1",-9007199254740993,{"a":[1]}]`,
		`["",null,true]`,
		`["東京\n\u001b[2J",0.5,"null"]`,
	}
)

func TestFormats(t *testing.T) {
	for format, want := range map[string]string{
		"json": `{"=text":"=1+1","n":-9007199254740993,"n_1":{"a":[1]}}
{"=text":"","n":null,"n_1":true}
{"=text":"東京\n\u001b[2J","n":0.5,"n_1":"null"}
`,
		"csv": "'=text,n,n\n'=1+1,-9007199254740993,\"{\"\"a\"\":[1]}\"\n\"\",,true\n\"東京\n\x1b[2J\",0.5,null\n",
		"table": `=text          n                  n
-------------  -----------------  ---------
=1+1           -9007199254740993  {"a":[1]}
               NULL               true
東京\n\x1b[2J                0.5  null
(3 rows)
`,
	} {
		var got bytes.Buffer
		out, _ := NewPrinter(format, &got)
		if feed(t, out, columns, rows...); got.String() != want {
			t.Errorf("%s:\n%s\nwant:\n%s", format, &got, want)
		}
	}
}

func TestALongTablePrintsEveryRow(t *testing.T) {
	var got bytes.Buffer
	feed(t, newTable(&got), []string{"n"}, strings.Fields(strings.Repeat("[7] ", measuredRows+2))...)
	if n := strings.Count(got.String(), "7\n"); n != measuredRows+2 {
		t.Errorf("printed %d rows", n)
	}
}

func TestHalfAnAnswerIsAnError(t *testing.T) {
	var sent bytes.Buffer
	feed(t, NewSender(&sent), columns, rows...)
	var got Buffer
	if err := Receive(bytes.NewReader(sent.Bytes()), &got); err != nil || len(got.Rows) != 3 || got.Rows[0][1] != "-9007199254740993" {
		t.Fatalf("got %v, %v from %s", got, err, &sent)
	}
	for n := range sent.Len() {
		if Receive(bytes.NewReader(sent.Bytes()[:n]), new(Buffer)) == nil {
			t.Errorf("%s passed for a whole answer", sent.Bytes()[:n])
		}
	}
}
