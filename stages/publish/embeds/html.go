package embeds

import (
	"bytes"
	"io"
	"strings"

	"golang.org/x/net/html"
)

func setOf(names string) map[string]bool {
	set := map[string]bool{}
	for name := range strings.FieldsSeq(names) {
		set[name] = true
	}
	return set
}

// The names with a colon are those of Confluence's storage format.
var (
	// inlineElements may begin or end inside a word. Any other element ends a line.
	inlineElements = setOf(`a abbr b bdi bdo big cite code data del dfn em font i ins kbd mark nobr q rb ruby s samp small span strike strong
		sub time tt u var wbr ac:inline-comment-marker ac:link ac:link-body ac:plain-text-link-body ri:page ri:blog-post ri:attachment ri:space ri:user`)
	// unseenElements hold nothing that a reader of the page sees.
	unseenElements = setOf(`script style template iframe noscript noembed noframes
		ac:parameter ac:placeholder ac:task-id ac:task-uuid ac:task-status ac:adf-attribute ac:adf-parameter`)
	// seenParameters are those that a macro shows: the title of a panel or status, and the key of a Jira issue.
	seenParameters = setOf("title key")
	// labelAttributes stand for an element that has no text of its own.
	labelAttributes = map[string]string{"img": "alt", "ac:image": "ac:alt", "time": "datetime"}
	// targetAttributes name what a Confluence link leads to, which it shows unless it has text of its own.
	targetAttributes = map[string]string{"ri:page": "ri:content-title", "ri:blog-post": "ri:content-title", "ri:attachment": "ri:filename"}
)

// htmlText is the text that a page shows, with a line for each block. It takes any input, in one pass.
func htmlText(page string) string { return readHTML(strings.NewReader(page)) }

func readHTML(page io.Reader) string {
	r := htmlReader{tokens: html.NewTokenizer(page)}
	r.tokens.AllowCDATA(true)
	for kind := r.tokens.Next(); kind != html.ErrorToken; kind = r.tokens.Next() { // in memory, the only error is the end
		switch kind {
		case html.TextToken:
			r.text()
		case html.StartTagToken, html.SelfClosingTagToken, html.EndTagToken:
			r.tag(r.tokens.Token())
		}
	}
	var lines []string
	for line := range strings.Lines(r.shown.String() + r.target) {
		lines = appendText(lines, strings.Join(strings.Fields(line), " "))
	}
	return strings.Join(lines, "\n")
}

type htmlReader struct {
	tokens *html.Tokenizer
	shown  strings.Builder
	// unseen is the element whose content is being passed over, and depth how many of its name are open.
	unseen string
	depth  int
	target string // of the open link, while that has had no text
}

func (r *htmlReader) text() {
	if r.depth > 0 {
		return
	}
	shown, literal := bytes.CutPrefix(r.tokens.Raw(), []byte("<![CDATA["))
	if literal {
		shown = bytes.TrimSuffix(shown, []byte("]]>"))
	} else {
		shown = bytes.ReplaceAll(r.tokens.Text(), []byte("\n"), []byte(" "))
	}
	if r.shown.Write(shown); len(bytes.TrimSpace(shown)) > 0 {
		r.target = ""
	}
}

func (r *htmlReader) tag(t html.Token) {
	if t.Type == html.SelfClosingTagToken {
		r.tokens.NextIsNotRawText() // XHTML has an empty <script/>, which HTML would take to run to the end
	}
	switch {
	case r.depth > 0 && t.Data == r.unseen && t.Type == html.StartTagToken:
		r.depth++
	case r.depth > 0 && t.Data == r.unseen && t.Type == html.EndTagToken:
		r.depth--
	case r.depth > 0:
	case t.Type == html.StartTagToken && unseenElements[t.Data] && !seenParameters[attribute(t, "ac:name")]:
		r.unseen, r.depth = t.Data, 1
	default:
		r.seenTag(t)
	}
}

func (r *htmlReader) seenTag(t html.Token) {
	inline := inlineElements[t.Data]
	if r.target != "" && (!inline || t.Data == "ac:link") {
		r.shown.WriteString(" " + r.target + " ")
		r.target = ""
	}
	if !inline {
		r.shown.WriteByte('\n')
	}
	if label := attribute(t, labelAttributes[t.Data]); label != "" {
		r.shown.WriteString(" " + label + " ")
	}
	if target := attribute(t, targetAttributes[t.Data]); r.target == "" {
		r.target = target
	}
}

func attribute(t html.Token, name string) string {
	for _, a := range t.Attr {
		if a.Key == name {
			return a.Val
		}
	}
	return ""
}
