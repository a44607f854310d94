//go:build browser

package browser_test

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/taplake/taplake/test/harness"
)

// everyPage follows the console's own links, so a page that is added later is checked too. On a phone's screen, each
// page and each dialog must fit, isolate its right-to-left text, and let Tab reach every control.
func everyPage(t *testing.T, s *server, b *tab) {
	giveEveryPageSomethingToShow(t, s, b)
	b.text(strings.TrimSuffix(strings.TrimSpace(string(harness.Must(os.ReadFile("testdata/inspect.js")).Get(t))), ";"))
	b.do(chromedp.EmulateViewport(390, 844))
	b.inspect("shell", ".side")

	row := url.Values{"tap": {talks}, "key": {turnedKey}}.Encode()
	queue := []string{
		"#/taps/shop/" + talksTap + "/tables", "#/taps/shop/" + url.PathEscape("הזמנות") + "/tables", "#/people?q=" + url.QueryEscape(arabicName),
		"#/search?q=" + url.QueryEscape("החבילה"), "#/access?" + row + "&reader=" + agent, "#/access?" + row + "x", "#/nowhere",
	}
	queued, pages, dialogs := map[string]bool{}, map[string]bool{}, map[string]bool{}
	for _, address := range queue {
		page, parameters := kindOf(address)
		queued[page+parameters] = true
	}
	for i := 0; i < len(queue); i++ {
		page, _ := kindOf(queue[i])
		pages[page] = true
		b.visit(queue[i])
		b.until(`document.querySelector("h1")`)
		if failure := b.textsOf(".failed"); len(failure) > 0 {
			t.Errorf("%s: %s", queue[i], failure)
		}
		b.inspect(fmt.Sprintf("%02d-%s", i, page), "main")
		for _, address := range b.list("inspect.links()") {
			if page, parameters := kindOf(address); !queued[page+parameters] {
				queued[page+parameters], queue = true, append(queue, address)
			}
		}
		for _, action := range b.list("inspect.actions()") {
			if !dialogs[action] {
				dialogs[action] = true
				b.inspectDialog(action)
			}
		}
	}
	expectAll(t, "pages", pages, "pipeline", "tables", "loads", "quality", "failing", "quarantine", "syncs", "undos", "rebuilds", "rebuilds-one",
		"search", "people", "people-one", "access", "erasures", "mirrors", "audit")
	expectAll(t, "dialogs", dialogs, "Confirm", "Replay", "Approve", "Revert", "Erase keys", "Remove")

	b.press("Sign out")
	b.until(`document.querySelector(".signin")`)
	b.inspect("sign-in", ".signin")
}

func giveEveryPageSomethingToShow(t *testing.T, s *server, b *tab) {
	catalog := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(catalog.Close)
	s.send(talks, `{"body": "רשומה בלי מפתח `+talksTap+`"}`)
	s.run("undo", talks, "--key", "r29", "--yes")
	s.run("erase", talks, "r28", "--yes")
	s.feed(`{"id": "`+turnedKey+`", "body": "החבילה לא הגיעה (3 ימים)!", "groups": ["תמיכה"], "דחיפות": "גבוהה"}`+"\n{}", "send", talks, "-", "--full")
	s.applyPlugin("shop.yaml", "דחיפות: {type: integer", "דחיפות: {type: string")
	b.signInWith(s.run("token", "create", "--permission", "admin", "--name", "מנהל-"+talksTap))
	b.open("#/mirrors", "No mirrors")
	b.press("Add a REST mirror")
	b.enter("Name", strings.Repeat("m", 63))
	b.enter("URL", catalog.URL+"/"+talksTap)
	b.submit()
	b.sees("is added")
}

// kindOf tells addresses apart by their page and the names of their parameters, so the walk takes one tap, person and search of each kind.
func kindOf(address string) (page, parameters string) {
	path, query, _ := strings.Cut(strings.TrimPrefix(address, "#/"), "?")
	values, _ := url.ParseQuery(query) // the console wrote it
	values.Del("workspace")
	parameters = fmt.Sprint(slices.Sorted(maps.Keys(values)))
	switch parts := strings.Split(path, "/"); {
	case parts[0] == "taps":
		return parts[len(parts)-1], parameters
	case len(parts) == 1:
		return path, parameters
	case parts[0] == "rebuilds": // each is in another state
		return "rebuilds-one", parts[1]
	default:
		return parts[0] + "-one", parameters
	}
}

func expectAll(t *testing.T, what string, seen map[string]bool, names ...string) {
	t.Helper()
	if missed := slices.DeleteFunc(names, func(name string) bool { return seen[name] }); len(missed) > 0 {
		t.Errorf("the walk missed the %s %q", what, missed)
	}
}

var notInFileName = regexp.MustCompile(`\W+`)

// inspect checks one part of the document.
func (b *tab) inspect(name, selector string) {
	b.t.Helper()
	for _, fault := range b.list(fmt.Sprintf("inspect.faults(%q)", selector)) {
		b.t.Errorf("%s: %s", name, fault)
	}
	b.photograph("phone-" + notInFileName.ReplaceAllString(name, "-"))
	b.text(fmt.Sprintf("inspect.focusFirst(%q)", selector))
	b.do(chromedp.KeyEvent(kb.Shift))
	const rounds = 25 // a field for a date and a time takes Tab eight times
	var left []string
	for range rounds {
		if left = b.list(fmt.Sprintf("inspect.unreached(%q)", selector)); len(left) == 0 {
			return
		}
		b.do(chromedp.KeyEvent(strings.Repeat(kb.Tab, len(left))))
	}
	b.t.Errorf("%s: Tab does not visibly reach %q", name, left)
}

// inspectDialog opens a dialog with Enter. Escape must close it, and give the focus back.
func (b *tab) inspectDialog(action string) {
	b.t.Helper()
	b.focus("main button", action, "")
	b.submit()
	b.until(`document.querySelector("dialog") && !document.querySelector("dialog [aria-disabled]")`)
	b.inspect("dialog "+action, "dialog")
	b.do(chromedp.KeyEvent(kb.Escape))
	b.until(fmt.Sprintf(`!document.querySelector("dialog") && document.activeElement.textContent === %q`, action))
}
