package publish

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/taplake/taplake/sinks/search/embedding"
	"github.com/taplake/taplake/test/embedtest"
	"github.com/taplake/taplake/test/rig"
)

func TestAnEndpointIsFoundByAnyFormOfItsURL(t *testing.T) {
	endpoint := embedtest.Start(t, embedtest.Anagrams)
	for _, url := range []string{endpoint.URL, endpoint.URL + "/", endpoint.URL + "/embeddings?version=1", strings.TrimSuffix(endpoint.URL, "/v1")} {
		client, err := embedding.Connect(embedding.Config{URL: url, Model: "one", Key: embedtest.Key + "\n"})
		rig.Must(t, err)
		if _, err := client.Identify(t.Context(), "one"); err != nil {
			t.Errorf("%s: %v", url, err)
		}
	}
	for config, want := range map[embedding.Config]string{{URL: "localhost:80", Model: "one"}: "http://", {URL: endpoint.URL}: "--embeddings-model"} {
		if _, err := embedding.Connect(config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: %v", config, err)
		}
	}
}

func TestAnEndpointsFailureNamesItsCauseAndNoSecret(t *testing.T) {
	endpoint, elsewhere := embedtest.Start(t, embedtest.Anagrams), embedtest.Start(t, embedtest.Anagrams)
	for want, reply := range map[string]func(http.ResponseWriter){
		"check --embeddings-key": func(w http.ResponseWriter) { embedtest.Refuse(w, http.StatusUnauthorized, "sk-7h***Wz") },
		"no such model":          func(w http.ResponseWriter) { embedtest.Refuse(w, http.StatusNotFound, "no such model") },
		"400 Bad Request": func(w http.ResponseWriter) {
			embedtest.Refuse(w, http.StatusBadRequest, embedtest.Key[:10]+"… is over quota")
		},
		"other than a list": func(w http.ResponseWriter) { _, _ = fmt.Fprint(w, `{"data": [{"embedding": [1e99]}]}`) },
		"with 0 embeddings": func(w http.ResponseWriter) { _, _ = fmt.Fprint(w, `{}`) },
		"are empty":         func(w http.ResponseWriter) { _, _ = fmt.Fprint(w, `{"data": [{"embedding": null}]}`) },
		"failed":            func(http.ResponseWriter) { panic(http.ErrAbortHandler) },
		"307": func(w http.ResponseWriter) {
			w.Header().Set("Location", elsewhere.URL+"/embeddings")
			w.WriteHeader(http.StatusTemporaryRedirect)
		},
		"429": func(w http.ResponseWriter) {
			w.Header().Set("Retry-After", "7")
			w.WriteHeader(http.StatusTooManyRequests)
		},
	} {
		endpoint.SetRule(func(w http.ResponseWriter, _ *http.Request, _ *embedtest.Request) bool { reply(w); return true })
		client, err := embedding.Connect(embedding.Config{URL: endpoint.URL + "?key=" + embedtest.Key, Model: "one", Key: embedtest.Key})
		rig.Must(t, err)
		_, err = client.Identify(t.Context(), "one")
		var f *embedding.Failure
		if !errors.As(err, &f) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "sk-") || (f.RetryAfter == 7*time.Second) != (want == "429") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
