//go:build browser

package browser_test

import (
	"bufio"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/taplake/taplake/test/harness"
)

// A key with no place to break, and one that reads from right to left.
var longKey, hebrewKey = strings.Repeat("k", 150), "לקוח-17"

// otherWorkspace is also the name of the one connection in it.
const otherWorkspace = "thesecondworkspacewhichhasaverylongname"

// Each step goes on from the data that those before it left.
func TestOperators(t *testing.T) {
	s := startServer(t)
	s.applyDesk()
	b := openTab(t, s.run("console"))
	for _, step := range []struct {
		name string
		run  func(*testing.T, *server, *tab)
	}{
		{"failing rows", failingRows}, {"a pending rebuild", pendingRebuild}, {"a load that stays held", staysHeld},
		{"what a token is offered", offers}, {"a wait that fails", failedWait}, {"undo", undo}, {"erasure", erasure},
		{"mirrors and syncs", mirrorsAndSyncs}, {"the audit log", auditLog}, {"workspaces", workspaces},
		{"causes come and go", causesComeAndGo}, {"causes that take hours", slowCauses}, {"erasure of a person", erasureOfAPerson}, {"a late reply", lateReply},
		{"an approver", approver}, {"a token that expires", expiry}, {"a hang", hang},
	} {
		if !t.Run(step.name, func(t *testing.T) { step.run(t, &server{t, s.dir, s.up, s.announced}, &tab{t, b.ctx}) }) {
			return
		}
	}
}

func (b *tab) offersNo(names ...string) {
	b.t.Helper()
	for _, name := range names {
		b.until(fmt.Sprintf(`![...document.querySelectorAll("a, button")].some(e => e.textContent.startsWith(%q))`, name))
	}
}

func (b *tab) tick(label string) {
	b.t.Helper()
	b.focus("label", label, "?.control")
	b.do(chromedp.KeyEvent(" "))
	b.until("document.activeElement.checked")
}

// open goes to an address, and waits for its page.
func (b *tab) open(address string, texts ...string) {
	b.t.Helper()
	b.visit(address)
	b.sees(texts...)
}

func (b *tab) signInWith(token string) {
	b.t.Helper()
	b.open("#token="+token, "Signed in as")
}

// admin gives the API's address and the token that opens everything.
func (s *server) admin() (address, token string) {
	address, token, _ = strings.Cut(s.run("console"), "/console/#token=")
	return address, token
}

func failingRows(_ *testing.T, s *server, b *tab) {
	b.shows("healthy", "No tap needs attention")
	s.feed(fmt.Sprintf(`{"id": %q, "priority": "x"}
		{"id": %q, "priority": "y", "agent": "סוכן"}
		{"id": "t3", "priority": "z"}`, longKey, hebrewKey), "send", "desk.tickets", "-", "--load", "1")
	s.send("desk.agents", `{}`, `{}`, `{}`)
	b.shows("verdict", "2 of 2 taps need attention", "desk.agents: All refused (critical)", "desk.tickets: Landing null", "desk.tickets Needs attention")
	b.lacks("Running")
	b.press("See the failing checks")
	b.shows("tap-verdict", "values are landing null", "3 rows")
	b.press("3 rows")
	b.shows("failing-rows", longKey, hebrewKey+" /priority expected integer, but got a string")
	b.press("All checks")
	b.press("1 row")
	b.shows("dangling-rows", hebrewKey+" סוכן is in no row of the table that it refers to")
}

func pendingRebuild(_ *testing.T, s *server, b *tab) {
	s.applyDesk("name: {type: string, x-transformPersonName: true}", "", "id: {type: string, x-transformDedupKey: true, x-t", "id: {type: integer, x-transformDedupKey: true, x-t")
	b.press("Pipeline")
	b.press("See the refused records")
	b.shows("pending-replay", "A rebuild of desk.agents is pending", "Rebuild waiting")
	b.press("Replay")
	b.sees("the replay does not use its plan")
	b.press("Replay")
	b.sees("0 landed, 3 still refused")
	b.press("Review the pending rebuild")
	b.shows("stakes", "What it would lose", "agents.name: the column goes", "agents: the key changes")
	b.press("Approve")
	b.until(`document.querySelector("dialog")?.innerText.includes("the key changes")`)
	b.shows("approve")
	b.press("Cancel")
}

func (s *server) holdLoad(load string) {
	s.t.Helper()
	s.feed("", "send", "desk.tickets", "-", "--full", "--load", load)
}

func staysHeld(_ *testing.T, s *server, b *tab) {
	s.holdLoad("2")
	b.press("Pipeline")
	b.press("Review the load")
	b.shows("held-load", "Load 2 is held Since", "because it has no records. It would delete 3 rows")
	b.until(`/ for \d+ s/.test(document.querySelector("tbody tr").innerText)`)
	b.press("Confirm")
	b.sees("Confirm load 2?")
	s.run("tap", "disable", "desk.tickets")
	b.press("Confirm")
	b.shows("refused-ruling", "so load 2 stays held")
	b.press("Close")
	b.sees("Decide once the tap runs")
	b.offersNo("Confirm", "Dismiss")
	s.run("tap", "enable", "desk.tickets")
	s.run("status", "--wait")
	b.sees("Dismiss Confirm")
	s.expectRows("SELECT count(*) FROM providers.desk.tickets", "3")
}

func offers(_ *testing.T, s *server, b *tab) {
	b.signInWith(s.run("token", "create", "--permission", "read", "--name", "صاحب "+longKey))
	b.shows("read-only", "a rebuild waits for approval", "Review the load")
	b.offersNo("Review the rebuild", "Rebuilds", "Erasures", "Mirrors", "Audit log")
	b.open("#/taps/desk/tickets/loads", "It waits for a token with write")
	b.offersNo("Confirm", "Dismiss", "Undo")
	b.open("#/taps/desk/tickets/quality", "3 rows")
	b.offersNo("3 rows")
	b.open("#/taps/desk/agents/quarantine", "A token with query sees them", "is pending")
	b.offersNo("Replay", "Review the pending")

	b.signInWith(s.run("token", "create", "--permission", "read,query", "--reader", "designer@example.com"))
	b.shows("reader-pipeline", "bound to a reader", "desk.tickets Needs attention")
	b.lacks("rows in Iceberg")
	b.open("#/taps/desk/tickets/quality", "3 rows")
	b.offersNo("3 rows", "Quarantine", "Syncs", "Review the load")
	b.open("#/taps/desk/tickets/failing?table=tickets&column=priority&check=nulled:type", "This token may not see that")
	b.lacks(hebrewKey)

	_, token := s.admin()
	b.signInWith(token)
}

// The command has stored its ruling when the wait fails, so it must not end with an error.
func failedWait(t *testing.T, s *server, b *tab) {
	address, token := s.admin()
	api := httputil.NewSingleHostReverseProxy(harness.Must(url.Parse(address)).Get(t))
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/wait") {
			http.Error(w, `{"code": "conflict", "message": "the tap was disabled"}`, http.StatusConflict)
		} else {
			api.ServeHTTP(w, r)
		}
	}))
	defer proxy.Close()
	if said := s.run("load", "confirm", "desk.tickets", "2", "--url", proxy.URL, "--token", token); !strings.Contains(said, "load 2 is confirmed") {
		t.Errorf("the command said %q", said)
	}
	b.open("#/taps/desk/tickets/loads", "2 (full) Done 0 0 0 0 3 0")
}

func undo(t *testing.T, s *server, b *tab) {
	preview, _, _ := strings.Cut(strings.TrimPrefix(s.run("undo", "desk.tickets", "--load", "2"), "desk.tickets: "), "\n")
	b.press("Undo load")
	b.shows("undo-preview", preview, "Nothing has changed yet")
	if listed := s.run("undo", "list", "--json"); listed != "" {
		t.Errorf("a preview stored %s", listed)
	}
	b.press("Undo")
	b.shows("undos", "is stored", "Undone")
	s.expectRows("SELECT count(*) FROM providers.desk.tickets", "3")

	b.press("By offsets")
	b.enter("Ranges", "first")
	b.press("Preview")
	b.sees("A range is PARTITION:FROM-TO")
	b.press("Cancel")
	b.press("By time")
	b.enter("From", "2001-01-01T00:00:01")
	b.enter("To", "2201-01-01T00:00:01")
	b.press("Preview")
	b.sees("of 3 keys", "An earlier undo has taken back")
	b.press("Cancel")
	b.press("By key")
	b.enter("Keys", "t3")
	b.press("Preview")
	b.sees("would take back 1 message of 1 key")
	b.press("Undo")
	b.until(`document.body.innerText.match(/Undone/g)?.length === 2`)
	s.expectRows("SELECT count(*) FROM providers.desk.tickets", "2")
	b.press("Revert")
	b.sees("would bring back 1 message of 1 key")
	b.press("Revert")
	b.sees("Reverted")
	s.expectRows("SELECT count(*) FROM providers.desk.tickets", "3")
}

func erasure(t *testing.T, s *server, b *tab) {
	b.text("performance.clearResourceTimings()")
	b.press("Erasures")
	b.press("Erase a person")
	b.enter("Email", "nobody@example.com")
	b.submit()
	b.sees("no account, user or owner has that email")
	b.press("Cancel")

	b.press("Erase keys")
	b.enter("Tap", "desk.tickets")
	b.enter("Keys", longKey+"\nשגוי")
	b.shows("erase-keys")
	b.press("Preview")
	preview, _, _ := strings.Cut(s.run("erase", "desk.tickets", longKey, "שגוי"), "\n")
	b.shows("erase-preview", preview, "No message has שגוי", "cannot be undone")
	b.submit() // the focus is not on the button
	s.expectRows("SELECT count(*) FROM providers.desk.tickets", "3")
	b.press("Erase for good")
	b.shows("erasures", "The rows left the tables", "2 keys with 1 message; 2 kept out")
	s.expectRows("SELECT count(*) FROM providers.desk.tickets", "2")
	if addresses := b.text(`location.href + performance.getEntriesByType("resource").map(e => e.name)`); strings.Contains(addresses, longKey) ||
		strings.Contains(addresses, "nobody") || !strings.Contains(addresses, "tickets/erasures") {
		t.Errorf("the browser has asked for %s", addresses)
	}
	b.press("Let its keys in again")
	b.sees("would let in 2 keys again")
	b.press("Let in again")
	b.sees("0 kept out")
}

func erasureOfAPerson(_ *testing.T, s *server, b *tab) {
	s.send("desk.agents", `{"id": "77", "email": "leaver@example.com"}`)
	b.open("#/erasures?workspace=default", "Erase keys")
	b.press("Erase a person")
	b.enter("Email", "leaver@example.com")
	b.submit()
	b.sees("desk.agents", "cannot be undone")
	b.press("Erase for good")
	b.sees("1 kept out")
	s.expectRows("SELECT count(*) FROM providers.desk.agents WHERE email = 'leaver@example.com'", "0")
}

func mirrorsAndSyncs(t *testing.T, s *server, b *tab) {
	broken := httptest.NewServer(http.NotFoundHandler())
	defer broken.Close()
	name := strings.Repeat("m", 63)
	b.press("Mirrors")
	b.press("Add a REST mirror")
	b.enter("Name", name)
	b.enter("URL", broken.URL)
	b.tick("Also mirror")
	b.shows("add-mirror")
	b.press("Add")
	b.shows("mirrors", name, "Failing")
	b.open("#/taps/desk/tickets/loads", "Mirror lagging")
	b.press("See the mirrors")
	b.press("Remove")
	b.tick("Abandon")
	b.press("Remove")
	b.sees("No mirrors")

	plugin := fmt.Sprintf(`{"slug": "feed", "taps": [{"name": "items",
		"schema": {"type": "object", "required": ["id"], "properties": {"id": {"type": "string", "x-transformDedupKey": true}}},
		"transportOptions": [{"apiType": "rest", "restConfig": {"baseUrl": %q, "path": "/items"}}]}]}`, broken.URL)
	harness.Check(t, os.WriteFile(filepath.Join(s.dir, "feed.json"), []byte(plugin), 0o600))
	s.run("apply", "feed.json")
	b.open("#/taps/feed/items/syncs", "No syncs yet")
	b.press("Sync now")
	b.press("Sync now")
	b.sees("The sync is queued")
	b.press("Pipeline")
	b.press("See the syncs")
	b.press("Sync now")
	b.press("Sync now")
	b.until(`document.querySelectorAll("tbody .badge.bad").length === 2`)
	b.shows("syncs", "its last sync failed")
}

func auditLog(_ *testing.T, _ *server, b *tab) {
	b.press("Audit log")
	b.shows("audit", "admin load confirm desk.tickets load 2, which was held with 3 rows to delete")
	b.until(`(text => text.indexOf("mirror remove") < text.indexOf("mirror add"))(document.body.innerText)`)
	b.enter("Since", "2201-01-01")
	b.press("Show")
	b.sees("No entries")
}

func workspaces(t *testing.T, s *server, b *tab) {
	const name = otherWorkspace
	s.run("workspace", "create", name)
	s.run("apply", "desk.yaml", "--workspace", name, "--connection", name)
	b.until(`document.querySelector(".settings select").length === 2`) // with no reload
	b.open("#/pipeline?workspace="+name, name+".tickets")
	b.shows("long-names", "No tap needs attention")
	b.until(fmt.Sprintf(`[...document.querySelectorAll("a")].every(e => e.hash.includes("workspace=%s"))`, name))
	b.press(name + ".tickets")
	b.press("Loads")
	b.shows("long-tap", "No loads yet")
	_, token := s.admin()
	b.open("#token="+token+"&workspace=missing", "does not open that workspace")
	b.open("#/pipeline?workspace=default", "desk.tickets")
	b.open("#/rebuilds", "Pending approval")
	if address := b.text("location.hash"); address != "#/rebuilds?workspace=default" {
		t.Errorf("an address without a workspace became %s", address)
	}
}

// A reply that comes once its dialog is closed must not lead to a page of whichever workspace is on show by then.
func lateReply(t *testing.T, _ *server, b *tab) {
	b.interceptReplies(`/replay$/`, `reply => new Promise(resolve => { window.letReplyCome = () => resolve(reply) })`)
	b.open("#/taps/"+otherWorkspace+"/agents/quarantine?workspace="+otherWorkspace, "Missing key")
	b.press("Replay")
	b.press("Replay")
	b.until("window.letReplyCome")
	b.press("Close")
	b.open("#/erasures?workspace=default", "Erase keys")
	b.press("Erase keys")
	b.text("letReplyCome()")
	b.sees("In the workspace " + otherWorkspace + ": The replay was queued")
	if at := b.text(`location.hash + " " + document.querySelector("dialog")?.open`); at != "#/erasures?workspace=default true" {
		t.Errorf("the address, and whether the new dialog is still open: %s", at)
	}
	b.press("Cancel")
}

func approver(_ *testing.T, s *server, b *tab) {
	b.signInWith(s.run("token", "create", "--permission", "rebuilds:view,rebuilds:approve", "--name", "approver"))
	b.sees("Signed in as approver", "Pending approval")
	b.offersNo("Pipeline", "Search", "Audit log")
	b.focus("tr", "desk.agentsPending", `?.querySelector("a")`)
	b.submit()
	b.press("Approve")
	b.enter("Not before", "2201-01-01T00:00")
	b.press("Approve")
	b.sees("It starts at")
	b.press("Abort")
	b.press("Abort")
	b.sees("The tables stayed as they were")
	b.open("#/rebuilds?workspace="+otherWorkspace, "does not open that workspace")
}

// On a slow machine the token has expired before it signs in, which ends the same way.
func expiry(t *testing.T, s *server, b *tab) {
	_, admin := s.admin()
	var brief string
	harness.Eventually(t, patience, func() (err error) { // a time that has passed is refused
		brief, err = harness.Output(s.command("token", "create", "--permission", "read", "--expires", time.Now().Add(2*time.Second).Format(time.RFC3339)))
		return err
	})
	b.open("#token="+strings.TrimSpace(brief), "expired")
	b.lacks("desk.")
	b.visit("#/taps/desk/agents/loads?workspace=default") // as a colleague would pass it on
	b.enter("Token", admin)
	b.submit()
	b.sees("desk.agents", "Records by load")
	b.lacks("Rebuild waiting")
}

func hang(t *testing.T, s *server, b *tab) {
	s.holdLoad("3")
	b.open("#/taps/desk/tickets/loads", "Load 3 is held")
	b.press("Live")
	b.sees("This is out of date", "Live is off")
	b.press("Live")
	b.press("Dismiss")
	b.sees("Dismiss load 3?")
	harness.Check(t, s.up.Process.Signal(syscall.SIGSTOP))
	began := time.Now()
	status := s.command("status")
	complaints := bufio.NewReader(harness.Must(status.StderrPipe()).Get(t))
	harness.Check(t, status.Start())
	defer time.AfterFunc(patience, func() { _ = status.Process.Kill() }).Stop() // it may have ended
	b.press("Dismiss")
	b.sees("The server does not answer", "It may still do this", "This is out of date")
	if took := time.Since(began); took > 30*time.Second {
		t.Errorf("the hang was reported after %s", took)
	}
	b.shows("hang")
	if said, _ := complaints.ReadString('\n'); !strings.Contains(said, "does not answer") {
		t.Errorf("status said %q", said)
	}
	harness.Check(t, s.up.Process.Signal(syscall.SIGCONT))
	harness.Check(t, status.Wait())
	b.sees("Load 3 is dismissed", "3 (full) Dismissed")
	b.until(`!/does not answer|out of date/.test(document.body.innerText)`)
}
