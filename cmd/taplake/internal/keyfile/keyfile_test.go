package keyfile

import (
	"strings"
	"testing"

	"github.com/taplake/taplake/pipeline/limits"
)

func TestFilesAsPeopleSaveThem(t *testing.T) {
	one, two := &Shape{[]string{"userId"}, "user_id"}, &Shape{[]string{"team", "user"}, "seat"}
	for shape, files := range map[*Shape]map[string]string{
		one: {
			"a\nb\n": "a b",
			"\uFEFF a \r\n\r\n# asked in May\r\n'b',\r\n":      "a b",
			"\xff\xfea\x00\r\x00b\x00":                         "a b",
			"auth0|1\n{1-2}\n[x]\n=\"007\"":                    "auth0|1 {1-2} [x] 007",
			"\"Doe, Jo\"\nb":                                   "Doe, Jo b",
			"User ID\na\nUser ID\nb":                           "a b",
			"a\n \"b\"\n\"c\" \n \"d\" \ne":                    "a b c d e",
			"a\nuserId\nb":                                     "a userId b",
			"Requests, May\n\nname;User ID\nA, Jr;a\n;;\nB;b;": "a b",
			"```csv\nuserId\na\n```\n":                         "a",
			"sep=;\nname;userId\nA;a":                          "a",
			`["a", 12345678901234567890]`:                      "a 12345678901234567890",
			`{"userId": "a"}` + "\n" + `{"userId": 7}`:         "a 7",
			`{"requests": [{"user_id": "a"}]}`:                 "a",

			"":                     "error: it has no keys",
			"userId\n":             "error: it has no keys",
			"name,number\nA,1":     "error: line 1 has 2 cells, and no header names userId",
			"name,userId\nA,\n":    "error: line 2 has no userId",
			"name,userId\nA,Jr,a":  "error: line 2 has more cells than the header",
			"a\n\"b\nc\n":          "error: line 2 opens a quote",
			"caf\xe9":              "error: line 1 is not UTF-8 text; name the file's encoding",
			"PK\x03\x04":           "error: cannot read this file: it is an Excel workbook",
			`["a", "b"`:            "error: the JSON that begins on line 1 is broken",
			"\n" + `{"name": "a"}`: "error: an object in the JSON that begins on line 2 lacks userId",
			strings.Repeat("a\n", limits.ErasedKeys+1): "error: it has more than 100000 keys",
		},
		two: {
			"7,a\n8,b":                    `["7","a"] ["8","b"]`,
			"user\tx\tteam\na\t\t7":       `["7","a"]`,
			"seat\nabc":                   "abc",
			`[[7, "a"], [8, "b"]]`:        `[7,"a"] [8,"b"]`,
			`{"user": "a", "team": 7}`:    `[7,"a"]`,
			"team,name,note\n7,A,nothing": "error: line 1 has 3 cells, and no header names team and user",
		},
	} {
		for file, want := range files {
			keys, err := Read(strings.NewReader(file), "", *shape)
			var texts []string
			for _, key := range keys {
				texts = append(texts, key.Text)
			}
			if got := strings.Join(texts, " "); err == nil && got != want || err != nil && !strings.HasPrefix("error: "+err.Error(), want) {
				t.Errorf("%.60q gives %.60q and %v, want %q", file, got, err, want)
			}
		}
	}
}
