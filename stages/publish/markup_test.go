package publish

import (
	"fmt"
	"strings"
	"testing"

	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/test/rig"
)

func TestHTMLAndMarkdownAreIndexedAsTheirText(t *testing.T) {
	r := newFixture(t, "html: body: {type: string, x-transformEmbed: {format: html}}", "markdown: body: {type: string, x-transformEmbed: {format: markdown}}")
	cases := []struct{ tap, source, want string }{
		{"html", `<p>A <strong>new</strong> caf&eacute; &amp; un<em>broken</em></p><p>one</p><td>two</td>three<br>four`, "A new café & unbroken one two three four"},
		{"html", `<style>p {color: red}</style><script>if (a < b) "</p>"</script><!-- note --><template><template>a</template>b</template>seen`, "seen"},
		{"html", `<a href="https://example.com/path" title="tip">a link</a><img src="x.png" alt="a chart"><script src="x"/>after`, "a link a chart after"},
		{"html", `1 < 2 &lt;b&gt; &nosuch; <p class="never closed`, "1 < 2 <b> &nosuch;"},
		{"html", `<ac:structured-macro ac:name="code"><ac:parameter ac:name="language">go</ac:parameter><ac:parameter ac:name="title">Sample</ac:parameter>` +
			`<ac:plain-text-body><![CDATA[if a > b && <c> &amp;]]></ac:plain-text-body></ac:structured-macro>`, "Sample if a > b && <c> &amp;"},
		{"html", `see <ac:link><ri:page ri:space-key="HR" ri:content-title="Travel" /></ac:link> or <ac:link><ri:page ri:content-title="Other"/>` +
			`<ac:plain-text-link-body><![CDATA[this]]></ac:plain-text-link-body></ac:link> <ac:link><ri:user ri:account-id="42"/></ac:link>`, "see Travel or this"},
		{"html", `<ac:task><ac:task-id>7</ac:task-id><ac:task-status>incomplete</ac:task-status><ac:task-body>pack by <time datetime="2026-01-02" /></ac:task-body></ac:task>`,
			"pack by 2026-01-02"},
		{"markdown", "# Title\n\nun**broken** _and_ ~~old~~ caf&eacute; \\*\n\n1. [a link](https://example.com/path \"tip\") ![a chart](x.png)\n- [x] [named][ref]\n\n[ref]: https://example.com",
			"Title unbroken and old café * a link a chart named"},
		{"markdown", "```go\nif a <b {}\n```\n`<i>` snake_case_name <https://example.com>", "if a <b {} <i> snake_case_name https://example.com"},
		{"markdown", "<details><summary>More</summary>\n\n*inner*\n</details>\n\n<!-- note -->\n<script>hidden()</script>", "More inner"},
		{"markdown", "| one | **two** |\n|:--|--:|\n| three | four |", "one two three four"},
	}
	for i, c := range cases {
		r.Put("p."+c.tap, "", fmt.Appendf(nil, `{"id": "%d", "body": %q}`, i, fmt.Sprintf("<p>case%d</p>\n\n%s", i, c.source)))
	}
	long := strings.Repeat("a *b*\n\n", limits.SearchMarkdownBytes/4) + "[the end](https://example.com/tail)"
	r.send("markdown", fmt.Sprintf(`{"id": "long", "body": %q}`, long))
	for i, c := range cases {
		name := fmt.Sprint("case", i)
		rig.Same(r, c.source, r.search(name)[0].Snippet, name+" "+c.want)
	}
	r.finds(`"b the end"`, "markdown/long")
	r.finds("tail")
	r.finds(ask + "which strong colors, paths or scripts?")
}

func TestLongOrTangledMarkdownKeepsAllItsText(t *testing.T) {
	r := newFixture(t, "t: body: {type: string, x-transformEmbed: {format: markdown}}")
	code := "```\n" + strings.Repeat("x\n\n", 100) + "<owl>\n```\n"
	r.send("t", bodies(
		"cut="+strings.Repeat("a\n\n", limits.SearchMarkdownBytes/3-50)+code+"[wren](target)",
		"links="+strings.Repeat("[a](target) ", 2000)+"[lark](target)",
		"table="+strings.Repeat("| [1] | [a](target) |\n", 2000)+"| ibis |",
		"loose="+strings.Repeat("[a](", 2000)+" [heron](past)\n\n[stork](target)",
		"deep="+strings.Repeat("> - ", 100)+"1. crane",
	)...)
	r.finds("owl wren", "t/cut")
	r.finds("lark", "t/links")
	r.finds("ibis", "t/table")
	r.finds("heron past stork", "t/loose")
	r.finds(`"1 crane"`, "t/deep")
	r.finds("target")
}

func TestAFormatHoldsForEachTextOfAListOrItemAndInAContext(t *testing.T) {
	r := newFixture(t, `t: title: {type: string, x-transformEmbed: {format: html}}, note: {type: string, x-transformEmbed: {context: [title]}},
		parts: {type: array, items: {type: string}, x-transformEmbed: {format: html}},
		turns: {type: array, x-transformEmbed: {text: said, format: markdown}, items: {type: object, properties: {said: {type: string}}}}`)
	r.send("t", `{"id": "a", "title": "<span>owl</span>", "note": "<kept>", "parts": ["<!-- open", "<div>wren</div>"], "turns": [{"said": "[lark](target)"}]}`)
	r.finds("owl wren lark kept", "t/a")
	r.finds(ask + "span div open target")
}
