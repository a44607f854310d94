package trino

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/taplake/taplake/sinks/sql"
	"github.com/taplake/taplake/sinks/sql/result"
)

// ask runs a statement against a coordinator that has one answer, and gives the user that it saw.
func ask(t *testing.T, user, answer string, out result.Writer) (seen string, err error) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			seen = r.Header.Get("X-Trino-User")
			fmt.Fprintf(w, `{"id": "q", "nextUri": "http://%s/v1/statement/q/1"}`, r.Host)
		} else {
			fmt.Fprintf(w, `{"id": "q", %s}`, answer)
		}
	}))
	defer server.Close()
	client, err := Connect(server.URL, user)
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	err = client.Run(t.Context(), "SELECT 1;", out)
	return seen, err
}

func TestValuesComeAsFromTheEmbeddedEngine(t *testing.T) {
	const answer = `"columns": [
		{"name": "d", "type": "decimal(38,9)", "typeSignature": {"rawType": "decimal", "arguments": []}},
		{"name": "l", "type": "array(timestamp(6) with time zone)", "typeSignature": {"rawType": "array",
			"arguments": [{"kind": "TYPE", "value": {"rawType": "timestamp with time zone", "arguments": []}}]}},
		{"name": "r", "type": "row(\"a, B\" date, n bigint)", "typeSignature": {"rawType": "row", "arguments": [
			{"kind": "NAMED_TYPE", "value": {"fieldName": {"name": "a, B"}, "typeSignature": {"rawType": "date", "arguments": []}}},
			{"kind": "NAMED_TYPE", "value": {"fieldName": {"name": "n"}, "typeSignature": {"rawType": "bigint", "arguments": []}}}]}}],
		"data": [["10.500000000", ["2026-10-01 12:00:00.250000 UTC"], ["2026-10-01", 9007199254740993]]]`
	var got result.Buffer
	user, err := ask(t, "", answer, &got)
	want := `[[10.5 ["2026-10-01T12:00:00.25Z"] {"a, B":"2026-10-01","n":9007199254740993}]]`
	if err != nil || user != Operator || fmt.Sprint(got.Rows) != want {
		t.Errorf("got %v as %s, %v", got.Rows, user, err)
	}
}

func TestTrinosRefusalIsPassedOn(t *testing.T) {
	user, err := ask(t, "reader@example.com", `"error": {"message": "Access Denied", "errorName": "PERMISSION_DENIED"}`, new(result.Buffer))
	if !errors.As(err, new(*sql.Refusal)) || err.Error() != "Trino: Access Denied" || user != "reader@example.com" {
		t.Errorf("got %v as %s", err, user)
	}
}

func TestPropertiesKeepValuesWhole(t *testing.T) {
	got := string(Catalog{S3: &S3{AccessKey: "k", SecretKey: "a\\é\nb=c"}}.Properties())
	if want := `s3.aws-secret-key=a\u005c\u00e9\u000ab=c` + "\n"; !strings.HasSuffix(got, want) {
		t.Errorf("got %s", got)
	}
}
