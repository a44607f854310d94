//go:build browser

package browser_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
)

// markup goes into every kind of text that a record can bring to a page.
const markup = "<img src=x><b>bold</b>"

// Each step goes on from the data that those before it left.
func TestTheConsole(t *testing.T) {
	s := startServer(t)
	b := openTab(t, strings.Fields(s.announced)[1])
	for _, step := range []struct {
		name string
		run  func(*testing.T, *server, *tab)
	}{
		{"signs in", signIn}, {"empty pages", emptyPages}, {"a tap", tapPages}, {"search and people", searchAndPeople},
		{"access", access}, {"rebuilds", rebuilds}, {"replay", replay}, {"a held load", heldLoad},
		{"a reader's token", readersToken}, {"an outage", outage},
	} {
		if !t.Run(step.name, func(t *testing.T) { step.run(t, &server{t, s.dir, s.up, s.announced}, &tab{t, b.ctx}) }) {
			return
		}
	}
}

func signIn(t *testing.T, s *server, b *tab) {
	b.enter("Token", "tl_wrong")
	b.submit()
	b.shows("sign-in", "the token is unknown")
	link := s.run("console")
	_, token, _ := strings.Cut(link, "#token=")
	b.text(fmt.Sprintf("location.href = %q", link))
	b.sees("Signed in as admin", "Pipeline")
	if left := b.text("location.href") + s.announced + s.log(); strings.Contains(left, token) {
		t.Errorf("the token is in the address or in the server's output: %s", left)
	}
	b.do(chromedp.Reload())
	b.sees("Signed in as admin")
}

func emptyPages(_ *testing.T, s *server, b *tab) {
	b.shows("empty-pipeline", "No taps yet")
	walk(b, "Rebuilds", "No rebuilds", "Search", "Find a row", "People", "No people yet", "Access", "Name a reader")
	b.visit("#/taps/desk/tickets")
	b.shows("not-found", `has no connection "desk"`)
	b.press("Pipeline")
	b.sees("No taps yet")
	s.applyDesk()
	b.press("desk.tickets") // it came without a reload
	walk(b, "Loads", "No loads yet", "Quality", "No row fails a check", "Quarantine", "Nothing is in quarantine")
}

// walk follows links, each given with a text of its empty page.
func walk(b *tab, pairs ...string) {
	for i := 0; i < len(pairs); i += 2 {
		b.press(pairs[i])
		b.shows("empty-"+strings.ToLower(pairs[i]), pairs[i+1])
	}
}

func tapPages(_ *testing.T, s *server, b *tab) {
	b.press("Pipeline")
	b.sees("0 rows in Iceberg")
	s.send("desk.agents", `{"id": "a1", "email": "engineer@example.com", "name": "`+markup+`"}`)
	s.send("desk.tickets", `{"id": "t1", "subject": "Printer `+markup+` jams", "priority": "high", "agent": "a1", "`+markup+`": 1}`,
		`{"id": "t2", "subject": "Slow", "priority": 2, "agent": "gone", "replies": [{"author": "a1"}]}`, `{"id": 3}`, `{"subject": "`+markup+`"}`)
	s.send("desk.tickets", `{"id": "t2", "subject": "Slower", "priority": 2, "agent": "gone"}`)
	b.until(`document.querySelector(".moving")`)
	b.shows("pipeline", "3 rows in Iceberg", "2 quarantined", "desk.tickets Running 2")

	b.press("desk.tickets")
	b.shows("tables", "providers.desk.tickets__replies", "priority long /priority")
	b.until(`document.querySelectorAll(".diagram .box").length === 4 && document.querySelectorAll(".diagram .edge").length === 3`)
	b.press("Loads")
	b.shows("loads", "Done 0 1 0 0 0 0", "Done 2 0 0 0 0 2")
	b.until(`[...document.querySelectorAll(".chart rect")].filter(bar => bar.height.baseVal.value).length === 3`)
	b.press("Quality")
	b.shows("quality", "priority Nulled, for breaking type 1 row 50%", "Dangling foreign key 1", "<img src=x><b>bold<~1b> 1")
	b.press("Quarantine")
	b.press("Missing key")
	b.until(`document.querySelector(".filters [aria-current]")?.textContent.startsWith("Missing key")`)
	b.shows("quarantine", `{"subject": "`+markup+`"}`, `{"id": 3}`)
}

func searchAndPeople(_ *testing.T, s *server, b *tab) {
	s.run("demo")
	b.press("Search")
	b.enter("Words", "printer")
	b.submit()
	b.shows("search", "1 hit", "desk.tickets t1", "Printer "+markup)
	b.press("Tables and columns")
	b.sees("Nothing matches")
	b.enter("Words", "customer")
	b.submit()
	b.shows("search-catalog", "desk.tickets subject", "What the customer asked")

	b.press("People")
	b.shows("people", "designer@example.com", markup)
	b.enter("Name", "A1")
	b.submit()
	b.until(`document.querySelectorAll("tbody tr").length === 1`)
	b.press(markup)
	b.shows("person", "desk a1 "+markup, "demo_code", "demo_chat", "demo_drive", "The same email")
}

func access(_ *testing.T, s *server, b *tab) {
	s.send("demo_drive.files", `{"id": "plans", "groups": ["engineering"]}`, `{"id": "`+markup+`", "folder": "plans"}`)
	b.press("Check their access")
	b.enter("Tap", "demo_drive.files")
	b.enter("Key", markup)
	b.submit()
	b.shows("access", "engineer@example.com can open "+markup, `is in group "engineering"`, "inherits from")
	b.enter("Reader", "designer@example.com")
	b.submit()
	b.shows("access-denied", "designer@example.com cannot open", "nothing opens the row")
}

func rebuilds(_ *testing.T, s *server, b *tab) {
	s.applyDesk("type: integer", "type: boolean")
	b.press("Pipeline")
	b.press("Review the rebuild")
	b.press("Decline")
	b.enter("Reason", markup)
	b.shows("decline", "Decline this change?")
	b.submit()
	b.sees("Declined", markup)

	s.applyDesk("type: integer", "type: string")
	b.press("Rebuilds")
	b.shows("rebuilds", "Pending approval", "Declined")
	b.press("desk.tickets")
	b.shows("rebuild", "priority long string Changed", "tickets.priority: values that cannot be read as string turn to null")
	b.press("Approve")
	b.press("Approve")
	b.shows("halted", "Halted", "tickets values of priority 1 1")
	b.press("Accept the loss")
	b.press("Accept the loss")
	b.shows("rebuilt", "The new tables are in use")
	s.expectRows("SELECT priority FROM providers.desk.tickets WHERE id = 't1'", "high")
}

func replay(_ *testing.T, s *server, b *tab) {
	plain := []string{"type: integer", "type: string"}
	s.applyDesk(append(plain, "Key: true}", "Key: true, maxLength: 2}")...)
	s.send("desk.tickets", `{"id": "long"}`)
	s.applyDesk(plain...)
	b.visit("#/taps/desk/tickets/quarantine")
	b.sees(`{"id": "long"}`)
	b.press("Replay")
	b.press("Replay")
	b.shows("replayed", "The new tables are in use", "1 landed, 2 still refused")
	s.expectRows("SELECT id FROM providers.desk.tickets ORDER BY id", "long t1 t2")
}

func heldLoad(_ *testing.T, s *server, b *tab) {
	s.feed("{\"id\": \"t1\"}\n{}", "send", "desk.tickets", "-", "--full", "--no-wait", "--load", "9007199254740993")
	b.press("Pipeline")
	b.press("Review the load")
	b.shows("held", "9007199254740993 (full) Held")
	b.press("Confirm")
	b.press("Confirm")
	b.sees("is confirmed", "(full) Done")
	s.expectRows("SELECT id FROM providers.desk.tickets", "t1")
}

func readersToken(_ *testing.T, s *server, b *tab) {
	b.press("Sign out")
	b.sees("Sign in")
	b.visit("#/")
	b.enter("Token", s.run("token", "create", "--permission", "query", "--reader", "designer@example.com"))
	b.submit()
	b.sees("Signed in as designer@example.com", "Find a row")
	b.lacks("People")
	b.visit("#/people")
	b.shows("forbidden", "This token may not see that")
	s.run("token", "revoke", strings.Fields(strings.Split(s.run("token", "list"), "\n")[1])[0])
	b.visit("#/search?q=printer")
	b.sees("The token was revoked")
}

func outage(_ *testing.T, s *server, b *tab) {
	b.text(fmt.Sprintf("location.href = %q", s.run("console")))
	b.sees("desk.tickets")
	s.stop()
	b.shows("out-of-date", "This is out of date", "desk.tickets")
	b.press("People")
	b.shows("unreachable", "The server does not answer", "Try again")
}
