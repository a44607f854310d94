//go:build browser

package browser_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/taplake/taplake/test/harness"
)

var screenshots = flag.String("screenshots", "", "`folder` that gets a picture of each page")

const patience = time.Minute

// tab is a browser with one tab. An exception in it, or a breach of the content policy, fails the test.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func openTab(t *testing.T, url string) *tab {
	options := append(slices.Clone(chromedp.DefaultExecAllocatorOptions[:]), chromedp.DisableGPU, chromedp.WindowSize(1280, 900),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.StartTimeout(2*patience))
	if program := os.Getenv("CHROMIUM"); program != "" {
		options = append(options, chromedp.ExecPath(program))
	}
	ctx, stop := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	harness.Check(t, chromedp.Do(ctx))
	messages, watched := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(watched)
		for message, err := range messages {
			if err != nil {
				return
			}
			if message.Source != "network" && (message.IsException() || message.Type == "error") {
				t.Errorf("the browser says: %s", message)
			}
		}
	}()
	t.Cleanup(func() { closeTab(); stop(); <-watched })
	b := &tab{t, ctx}
	b.do(chromedp.Navigate(url))
	return b
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	harness.Check(b.t, chromedp.Do(ctx, steps...))
}

func (b *tab) text(expression string) string {
	b.t.Helper()
	return harness.Must(chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))).Get(b.t)
}

// until waits for an expression to be true while no page loads.
func (b *tab) until(expression string) {
	b.t.Helper()
	harness.Eventually(b.t, patience, func() error {
		if b.text(`!document.querySelector("[aria-busy=true]") && Boolean(`+expression+`)`) != "true" {
			return fmt.Errorf("not so: %s\nthe page has:\n%s", expression, b.text("document.body.innerText"))
		}
		return nil
	})
}

// sees waits for the page to show some texts. Any run of white space counts as one space.
func (b *tab) sees(texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.until(fmt.Sprintf(`document.body.innerText.replace(/\s+/g, " ").includes(%q)`, text))
	}
}

func (b *tab) lacks(text string) {
	b.t.Helper()
	if page := b.text("document.body.innerText"); strings.Contains(page, text) {
		b.t.Errorf("the page shows %q:\n%s", text, page)
	}
}

// focus moves to the first element of a kind whose text starts so. An open dialog hides all else.
func (b *tab) focus(selector, text, then string) {
	b.t.Helper()
	b.until(fmt.Sprintf(`(e => e && (e.focus(), document.activeElement === e))(
		[...(document.querySelector("dialog") ?? document).querySelectorAll(%q)].find(e => e.textContent.startsWith(%q))%s)`, selector, text, then))
}

// press works a link or a button with the keyboard, so the tests prove that the console needs no mouse.
func (b *tab) press(name string) {
	b.t.Helper()
	b.focus("a, button", name, "")
	b.do(chromedp.KeyEvent(kb.Enter))
}

func (b *tab) enter(label, value string) {
	b.t.Helper()
	b.focus("label", label, "?.control")
	b.text(fmt.Sprintf("document.activeElement.value = %q", value))
}

func (b *tab) submit() { b.do(chromedp.KeyEvent(kb.Enter)) }

// visit sends the event itself. The browser's would come later, when the next step may have the focus.
func (b *tab) visit(address string) {
	b.t.Helper()
	b.text(fmt.Sprintf(`(history.pushState(null, "", %q), dispatchEvent(new Event("hashchange")))`, address))
}

// shows is sees for a whole page, which must have one title, a name for each control, and no element
// that a record made. It must also fit a phone.
func (b *tab) shows(name string, texts ...string) {
	b.t.Helper()
	b.sees(texts...)
	b.until(`document.querySelectorAll("h1").length === 1 && !document.querySelector("main img:not(.brand img), main script") &&
		[...document.querySelectorAll("input:not([type=hidden]), select, textarea")].every(e => e.labels.length) &&
		[...document.querySelectorAll("a, button")].every(e => e.textContent)`)
	b.photograph(name)
	b.do(chromedp.EmulateViewport(390, 844))
	b.until(`innerWidth === 390 && [document.documentElement, ...document.querySelectorAll("dialog, .card, .reflowing .wide")].every(e => e.scrollWidth <= e.clientWidth)`)
	b.photograph(name + "-narrow")
	b.do(chromedp.EmulateViewport(1280, 900))
}

func (b *tab) photograph(name string) {
	b.t.Helper()
	if *screenshots != "" {
		picture := harness.Must(chromedp.Run(b.ctx, chromedp.FullScreenshot(100))).Get(b.t)
		harness.Check(b.t, os.WriteFile(filepath.Join(*screenshots, name+".png"), picture, 0o600))
	}
}
