package embeds

import "strings"

// adfText is the words of an Atlassian document. Text that is no document, as older APIs send, stays as it is.
func adfText(n node) string {
	var b strings.Builder
	writeADF(&b, n)
	return strings.TrimSpace(b.String())
}

// shownAttributes are those that a reader of the page sees: of a mention, emoji or status, an expand, and an image.
var shownAttributes = []string{"text", "title", "alt"}

func writeADF(b *strings.Builder, n node) {
	switch {
	case n.text != "":
		if parsed, ok := jsonNode([]byte(n.text)); ok && (parsed.object || len(parsed.inner) > 0 && parsed.inner[0].object) {
			writeADF(b, parsed)
		} else {
			b.WriteString(n.text + "\n")
		}
	case !n.object:
		for _, element := range n.inner {
			writeADF(b, element)
		}
	case n.member("text").text != "":
		b.WriteString(n.member("text").text) // with nothing around it, since a mark may begin inside a word
	default:
		b.WriteByte(' ')
		for _, name := range shownAttributes {
			if text := n.member("attrs").member(name).text; text != "" {
				b.WriteString(text + " ")
			}
		}
		writeADF(b, n.member("content"))
		b.WriteByte('\n')
	}
}

// writeRichText writes the plain_text of each run of Notion's rich text, wherever in n it is.
func writeRichText(b *strings.Builder, n node) {
	if text := n.member("plain_text").text; text != "" {
		b.WriteString(text)
		return
	}
	before := b.Len()
	for _, inner := range n.inner {
		writeRichText(b, inner)
	}
	if b.Len() > before && !strings.HasSuffix(b.String(), "\n") {
		b.WriteByte('\n')
	}
}
