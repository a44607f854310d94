//go:build browser

package browser_test

import (
	"fmt"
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

// Names from testdata/shop.yaml, and values that are long or read from right to left.
const (
	talksTap   = "conversationsWithTheCustomersOfEveryRegionAndEveryProductLineSinceTheShopOpened"
	talks      = "shop." + talksTap
	talksTable = "conversations_with_the_customers_of_every_region_and_every_product_line_since_the_shop_opened"
	agent      = "agent@example.com"
	longEmail  = "theteamthatanswerscustomersinthemiddleeastandnorthafrica@support.international.example.com"
	arabicName = "فريق الدعم (2)"
	turnedKey  = "פנייה 7\u202e-" + talksTap
)

func TestAnalysts(t *testing.T) {
	s := startServer(t)
	s.fillShop()
	b := openTab(t, s.run("console"))
	for _, step := range []struct {
		name string
		run  func(*testing.T, *server, *tab)
	}{
		{"a question", askQuestion}, {"pages of hits", pagesOfHits}, {"the chosen reader", chosenReader}, {"a catalog hit", catalogHit},
		{"accents", accents}, {"the join of an event's child table", eventJoin}, {"denials", denials}, {"who can open a row", whoCanOpen},
		{"back, forward and reload", backAndForth}, {"a key that looks like code", oddKey}, {"lesser tokens", lesserTokens},
		{"every page on a phone", everyPage},
	} {
		t.Run(step.name, func(t *testing.T) { step.run(t, &server{t, s.dir, s.up, s.announced}, &tab{t, b.ctx}) })
	}
}

// fillShop gives the group support 56 members and 30 conversations about refunds. One more of those is closed to all.
func (s *server) fillShop() {
	s.applyPlugin("shop.yaml")
	staff := []string{
		`{"id": "a", "email": "` + agent + `", "name": "Dirección de Envíos", "groups": ["support"]}`,
		`{"id": "משתמש", "email": "` + longEmail + `", "name": "` + arabicName + `", "groups": ["תמיכה"]}`,
		`{"id": "second", "email": "` + longEmail + `"}`,
		`{"id": "left", "email": "left@example.com", "name": "Zurich Office", "groups": ["support"], "suspended": true}`,
	}
	for i := range 55 {
		staff = append(staff, fmt.Sprintf(`{"id": "m%d", "email": "member%02[1]d@example.com", "groups": ["support"]}`, i))
	}
	s.send("shop.staff", staff...)
	rows := []string{
		`{"id": "closed", "body": "A refund that nobody may see"}`, `{"id": "faq", "body": "How parcels are tracked in 東京タワー", "sharing": "public"}`,
		`{"id": "` + turnedKey + `", "body": "החבילה לא הגיעה (3 ימים)! ` + talksTap + `", "groups": ["תמיכה"], "דחיפות": "גבוהה", "שדה חדש": 1}`,
	}
	for i := range 30 {
		rows = append(rows, fmt.Sprintf(`{"id": "r%d", "body": "Asked for a refund", "groups": ["support"]}`, i))
	}
	s.send(talks, rows...)
}

// list gives the values of an array in the page.
func (b *tab) list(expression string) []string {
	b.t.Helper()
	return harness.Must(chromedp.Run(b.ctx, chromedp.Evaluate[[]string](expression))).Get(b.t)
}

func (b *tab) textsOf(selector string) []string {
	b.t.Helper()
	return b.list(fmt.Sprintf(`[...document.querySelectorAll(%q)].map(e => e.textContent)`, selector))
}

// turnTo follows a link to a page that shows a text which the present one lacks.
func (b *tab) turnTo(link string, texts ...string) {
	b.t.Helper()
	b.press(link)
	b.sees(texts...)
}

func (b *tab) switchTab(name string) {
	b.t.Helper()
	b.press(name)
	b.until(fmt.Sprintf(`document.querySelector("main .tabs [aria-current]").textContent === %q`, name))
}

func askQuestion(t *testing.T, _ *server, b *tab) {
	b.open("#/search", "Find a row by its words")
	b.enter("Words", "how do I track a parcel?")
	b.submit()
	b.sees("Nothing matches")
	b.switchTab("Rows by a question")
	b.shows("question", "1 hit", "How parcels are tracked")
	if marked := b.textsOf("mark"); !slices.Equal(marked, []string{"parcels", "tracked"}) {
		t.Errorf("the marked words are %q", marked)
	}
	b.enter("Question", "東京")
	b.submit()
	b.until(`document.querySelector("mark")?.textContent === "東京"`)
	b.enter("Question", "who was refunded?")
	b.submit()
	b.sees("Hits 1 to 25")
}

func pagesOfHits(t *testing.T, _ *server, b *tab) {
	for _, way := range []string{"q=refund", "q=any+refunds&ask=true"} {
		b.open("#/search?as="+agent+"&"+way, "Hits 1 to 25")
		keys := b.textsOf(".hits code")
		b.turnTo("Next page", "Hits 26 to 30", "Rows that "+agent+" cannot open are left out")
		b.until(`document.activeElement.textContent === "Hits 26 to 30"`)
		b.lacks("Next page")
		keys = slices.Compact(slices.Sorted(slices.Values(append(keys, b.textsOf(".hits code")...))))
		if len(keys) != 30 || slices.Contains(keys, "closed") {
			t.Errorf("%s: the two pages have %q", way, keys)
		}
		b.turnTo("First page", "Hits 1 to 25")
	}
}

func chosenReader(_ *testing.T, _ *server, b *tab) {
	holds := func(name, value string) {
		b.until(fmt.Sprintf(`document.querySelector("main form").elements[%q]?.value === %q`, name, value))
	}
	b.open("#/search?q=nobody", "A refund that nobody may see")
	b.focus("label", "As reader", "?.control")
	b.do(chromedp.KeyEvent(agent)) // and not sent
	b.switchTab("Tables and columns")
	b.enter("Words", "see")
	b.submit()
	b.until(`location.hash.includes("q=see") && document.querySelector(".tabs a").href.includes("q=see")`)
	b.switchTab("Rows by a question")
	holds("as", agent)
	b.switchTab("Rows by words")
	b.sees("Nothing matches", agent+" cannot open")
	b.turnTo("Access", "Name a reader and a row")
	holds("reader", agent)
	b.turnTo("Search", "Find a row by its words")
	holds("as", agent)

	b.open("#/search?q=see", "A refund that nobody may see") // a link shows everyone the same
	holds("as", "")
}

func catalogHit(t *testing.T, _ *server, b *tab) {
	focused := func(text string) {
		b.until(fmt.Sprintf(`(e => e.textContent.startsWith(%q) && e.getBoundingClientRect().top >= 0 && e.getBoundingClientRect().bottom <= innerHeight)(document.activeElement)`, text))
	}
	b.open("#/search?catalog=true&q=parcel", "2 hits", "ship_to__*") // the history table has it too
	b.press("shop." + talksTable)
	focused("ship_to__*")
	b.shows("described", "What customers wrote to us", "Each turn of a conversation", "As the courier <b>spells</b> it",
		"ship_to__* Destination Where the parcel goes an object, flattened into 2 columns")
	if names := b.list(`[...document.querySelectorAll(".box .name")].map(e => e.firstChild.data)`); !slices.Contains(names, "conversations…ened__messages") { //nolint:misspell // the name is cut short
		t.Errorf("the diagram names its tables %q", names)
	}

	b.open("#/search?catalog=true&q=parcel", "2 hits")
	b.press("shop." + talksTable + "__history")
	focused("ship_to__*")
	b.open("#/search?catalog=true&q=kibibytes", "1 hit")
	b.press("shop." + talksTable + "__messages")
	focused("files.size")
	b.open("#/search?q=tracked", "1 hit")
	b.press("shop." + talksTable)
	focused(talksTable)
}

func accents(_ *testing.T, _ *server, b *tab) {
	b.open("#/people", "member00")
	for _, c := range [][2]string{{"envios direccion", "Dirección de Envíos"}, {"ZÜRICH", "Zurich Office"}} {
		b.enter("Name", c[0])
		b.submit()
		b.until(fmt.Sprintf(`[...document.querySelectorAll("tbody a")].map(e => e.textContent).join() === %q`, c[1]))
	}
}

// eventJoin runs the join that the console shows, and the manual's, on a key that has two events.
func eventJoin(t *testing.T, s *server, b *tab) {
	s.send("shop.visits", `{"id": "v", "by": "a", "pages": [{"url": "a1"}, {"url": "a2"}]}`)
	s.send("shop.visits", `{"id": "v", "pages": [{"url": "b1"}]}`)
	b.visit("#/taps/shop/visits/tables")
	b.shows("event-join", "Join to shop.visits, where a row finds one at most")
	edges := b.textsOf(".edge title")
	if want := []string{"visits__pages.parent_pk refers to visits.id", "visits__pages._parable_loaded_at refers to visits._parable_loaded_at"}; !slices.Equal(edges, want) {
		t.Errorf("the diagram has the arrows %q", edges)
	}
	manual := harness.Must(os.ReadFile("../../docs/querying.md")).Get(t)
	joins := append(b.textsOf(".joins pre"), regexp.MustCompile(`(?m)^SELECT .*shop\.visits__pages[^;]*`).FindAllString(string(manual), -1)...)
	if len(joins) != 2 {
		t.Fatalf("the console and the manual give %q", joins)
	}
	for _, join := range joins {
		s.expectRows("SELECT url FROM ("+join+") ORDER BY url", "a1 a2 b1")
	}
	s.expectRows("SELECT count(*) FROM shop.visits v JOIN shop.visits__pages p ON p.parent_pk = v.id", "6") // so the key alone is not enough
	b.open("#/access?tap=shop.visits&key=v&reader="+agent, agent+" can open v", "2 events have this key")
}

func denials(_ *testing.T, _ *server, b *tab) {
	check := func(reader, key string) {
		b.enter("Reader", reader)
		b.enter("Tap", talks)
		b.enter("Key", key)
		b.submit()
	}
	b.open("#/access", "Name a reader and a row")
	check("left@example.com", "r1")
	b.shows("denied", "left@example.com cannot open r1", "Denied", "inactive")
	check(longEmail, "r1")
	b.sees(longEmail+" cannot open r1", `is granted to group "support"`)
	check(agent, "closed")
	b.shows("closed", agent+" cannot open closed", "It is closed to every reader")
	b.lacks("No such row")
	for i, reader := range []string{agent, ""} {
		key := fmt.Sprint("typo", i)
		check(reader, key)
		b.shows("missing", "has no row "+key, "No such row")
		b.lacks("Denied")
		b.lacks("closed to every reader")
	}
}

func whoCanOpen(t *testing.T, _ *server, b *tab) {
	b.open("#/search?q=tracked", "1 hit")
	b.turnTo("Who can open it", "Who can open faq", "Every reader")

	b.open("#/access?key=r1&tap="+talks, "Who can open r1", agent+" Read")
	readers := b.textsOf("tbody a")
	b.turnTo("Next page", "member54")
	readers = append(readers, b.textsOf("tbody a")...)
	if len(readers) != 56 || !slices.IsSorted(readers) || strings.Contains(strings.Join(readers, " "), "left@") {
		t.Errorf("the row opens to %q", readers)
	}
	b.press("member54")
	b.shows("who", "member54@example.com can open r1", `is in group "support"`)
	b.do(chromedp.KeyEvent(kb.Tab))
	b.until(`document.activeElement.ariaLabel === "Who can open the row"`) // the focus was on the answer
}

func backAndForth(_ *testing.T, _ *server, b *tab) {
	b.open("#/search?q=refund&as="+agent, "Hits 1 to 25")
	last := b.textsOf(".hits code")[24]
	b.text(`document.querySelector(".hits li:last-child a[href*=access]").focus()`)
	b.submit()
	b.sees(agent + " can open " + last)
	b.text("history.back()")
	b.until(`document.activeElement.matches(".hits li:last-child a[href*=access]") && scrollY > 0`)
	b.text("history.forward()")
	b.sees(agent + " can open " + last)

	b.open("#/search?q=any+refunds&ask=true&as="+agent, "Hits 1 to 25")
	b.turnTo("Next page", "Hits 26 to 30")
	b.do(chromedp.Reload())
	b.sees("Question", "Hits 26 to 30", "Rows that "+agent+" cannot open")
}

// oddKey is in a tap whose name reads from right to left, and begins a sentence of the answer.
func oddKey(t *testing.T, s *server, b *tab) {
	const line = "'; DROP  TABLE `a` --" + markup + "?#&+%"
	s.send("shop.הזמנות", `{"id": "`+line+`\nmore", "מוכר": "a"}`)
	address := "#/access?" + url.Values{"reader": {agent}, "tap": {"shop.הזמנות"}, "key": {line + "\nmore"}}.Encode()
	b.open(address, "Allowed: owner")
	if page := b.text(`document.querySelector("main").innerText`); strings.Count(page, line) != 3 {
		t.Errorf("the answer, its reason and the list should each have the key as it is:\n%s", page)
	}
	b.until(`document.querySelector(".chain li:last-child > *").matches(":dir(ltr)")`)
	b.enter("Reader", longEmail)
	b.submit()
	b.sees(longEmail + " cannot open")
	b.open(strings.Replace(address, "key=", "key=+", 1), "No such row", "begins or ends with a space")
}

func lesserTokens(_ *testing.T, s *server, b *tab) {
	refused := func(address, why string) {
		b.open(address, "This token may not see that", why)
		b.until(`!document.querySelector("main form, main button")`)
	}
	b.signInWith(s.run("token", "create", "--permission", "query", "--reader", agent))
	b.open("#/search?q=nobody&as="+longEmail, "Nothing matches", "Rows that "+agent+" cannot open")
	b.open("#/search?q=tracked", "1 hit")
	b.until(`!document.querySelector(".hits a")`)
	b.open("#/search?q=parcel&catalog=true", "A search of tables and columns needs read")
	refused("#/access?key=closed&tap="+talks, "query that is bound to no reader")
	refused("#/taps/shop/visits/tables", "a token with read")

	b.signInWith(s.run("token", "create", "--permission", "read", "--reader", agent))
	b.sees("shop.staff")
	b.turnTo("Search", "Find a table or a column")
	b.enter("Words", "kibibytes")
	b.submit()
	b.sees("1 hit")
	b.open("#/search?q=refund", "A search of rows needs query")
	refused("#/people", "a token with query")
	refused("#/erasures", "a token with admin")
	refused("#/taps/shop/visits/quarantine", "does not open the tap's quarantine") // its zero counts must not pass for an empty one

	_, token := s.admin()
	b.signInWith(token)
}
