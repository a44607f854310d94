package console

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"path"
	"regexp"
	"strings"
	"testing"
)

func get(target, etag string) *httptest.ResponseRecorder {
	mux, reply, request := http.NewServeMux(), httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, target, nil)
	Mount(mux)
	request.Header.Set("If-None-Match", etag)
	mux.ServeHTTP(reply, request)
	return reply
}

var reference = regexp.MustCompile(`(?:from |href=|src=|src: )"([^"]+)"`)

func TestEveryFileIsServedUnderThePolicyAndNamesOnlyOthersOfOurs(t *testing.T) {
	err := fs.WalkDir(files, "static", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		target := base + strings.TrimPrefix(name, "static/")
		reply := get(target, "")
		if reply.Header().Get("Content-Type") == "" || !strings.HasPrefix(reply.Header().Get("Content-Security-Policy"), "default-src 'none'") {
			t.Errorf("%s has the headers %v", name, reply.Header())
		}
		if again := get(target, reply.Header().Get("ETag")); again.Code != http.StatusNotModified {
			t.Errorf("%s, unchanged, got %d", name, again.Code)
		}
		for _, match := range reference.FindAllStringSubmatch(reply.Body.String(), -1) {
			if _, err := fs.Stat(files, path.Join(path.Dir(name), match[1])); err != nil {
				t.Errorf("%s refers to %s", name, match[1])
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestAddresses(t *testing.T) {
	for target, want := range map[string]int{"/": 302, "/console/": 200, "/console/pages": 404, "/console/none.js": 404} {
		if got := get(target, "").Code; got != want {
			t.Errorf("%s: got %d, want %d", target, got, want)
		}
	}
}

func TestALinkHasItsTokenInTheFragment(t *testing.T) {
	if got, want := Link("http://127.0.0.1:1/", "a&b #", "w"), "http://127.0.0.1:1/console/#token=a%26b+%23&workspace=w"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
