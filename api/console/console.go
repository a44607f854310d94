// Package console serves the web console. Its files are static and public: all data comes from the
// API's routes, with the token that its user signs in with.
package console

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"
)

//go:embed static
var files embed.FS

const base = "/console/"

// policy allows only the console's own files and the API. Trusted Types with no policy make the
// browser refuse every way of parsing text as HTML, so a record cannot become markup even by mistake.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// mediaTypes does not depend on the machine's table, as a browser runs no module of the wrong type.
var mediaTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

// Mount serves the console at /console/, and leads there from the root.
func Mount(mux *http.ServeMux) {
	mux.HandleFunc("GET "+base, serveFile)
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", "."+base) // relative, for a proxy that adds a prefix
		w.WriteHeader(http.StatusFound)
	})
}

func serveFile(w http.ResponseWriter, r *http.Request) {
	name := strings.TrimPrefix(r.URL.Path, base)
	if name == "" {
		name = "index.html"
	}
	content, err := files.ReadFile("static/" + name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	header := w.Header()
	header.Set("Content-Type", mediaTypes[path.Ext(name)])
	header.Set("Content-Security-Policy", policy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("Cache-Control", "no-cache")
	header.Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(content)))
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
}

// Link is the console of the API at a URL. With a token it signs in: that is in the fragment, which a
// browser sends to no server. The workspace may be empty.
func Link(api, token, workspace string) string {
	link := strings.TrimSuffix(api, "/") + base
	if token == "" {
		return link
	}
	fragment := url.Values{"token": {token}}
	if workspace != "" {
		fragment.Set("workspace", workspace)
	}
	return link + "#" + fragment.Encode()
}
