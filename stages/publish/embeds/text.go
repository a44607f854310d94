package embeds

import (
	"encoding/binary"
	"math"
	"slices"
	"strings"

	"github.com/taplake/taplake/pipeline/data/row"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
	"github.com/taplake/taplake/sinks/iceberg/commitlog"
)

func (n node) get(ref tableplan.Ref) node {
	if !ref.Stored() {
		return node{}
	}
	return n.at(ref.Column).at(ref.Inside)
}

// text is all that is indexed of a row.
func (s *Spec) text(root node, children []commitlog.Child) string {
	if s.richText() {
		var b strings.Builder
		writeRichText(&b, root)
		return strings.TrimSpace(b.String())
	}
	var texts, shown []string
	for i := range s.Texts {
		e := &s.Texts[i]
		var pieces []string
		for _, item := range s.items(e, root, children) {
			pieces = appendText(pieces, piece(e, item))
		}
		for _, context := range s.context(root, e.Context) {
			if len(pieces) > 0 && !slices.Contains(shown, context) {
				texts, shown = append(texts, context), append(shown, context)
			}
		}
		texts = append(texts, pieces...)
	}
	return strings.Join(texts, "\n")
}

// items lists the objects that an embed's text is in: the row, or the elements of an array.
func (s *Spec) items(e *tableplan.Embed, root node, children []commitlog.Child) (items []node) {
	switch {
	case e.Array == nil:
		return []node{root}
	case e.Array.Table == "":
		return root.get(e.Array.Ref).elements()
	}
	table := s.child(e.Array.Table)
	for _, child := range children {
		if child.Table == table {
			items = append(items, rowNode(child.Row, s.Children[table].Fields))
		}
	}
	return items
}

// piece is an item's text after its context and label, or empty if it has no text.
func piece(e *tableplan.Embed, item node) string {
	text := textIn(item.get(e.Text), e.Format)
	if strings.TrimSpace(text) == "" {
		return ""
	}
	for _, label := range values(item, given(e.Label)) {
		text = label + ": " + text
	}
	return strings.Join(append(values(item, e.ItemContext), text), "\n")
}

// textIn is what a reader sees of a value that is in some format.
func textIn(n node, format tableplan.EmbedFormat) string {
	switch format {
	case tableplan.ADF:
		return adfText(n)
	case tableplan.HTML:
		return n.converted(htmlText).plain()
	case tableplan.Markdown:
		return n.converted(markdownText).plain()
	}
	return n.plain()
}

// converted is the node with each of its texts converted by itself.
func (n node) converted(convert func(string) string) node {
	if n.text != "" {
		return node{text: convert(n.text)}
	}
	inner := make([]node, len(n.inner))
	for i := range inner {
		inner[i] = n.inner[i].converted(convert)
	}
	return node{inner: inner}
}

// context is the text of some fields of a row. One that is embedded itself is read in its format.
func (s *Spec) context(root node, refs []tableplan.Ref) (texts []string) {
	for _, ref := range refs {
		format := tableplan.PlainText
		if i := slices.IndexFunc(s.Texts, func(e tableplan.Embed) bool { return e.Array == nil && slices.Equal(e.Text.Source, ref.Source) }); i >= 0 {
			format = s.Texts[i].Format
		}
		texts = appendText(texts, textIn(root.get(ref), format))
	}
	return texts
}

func values(n node, refs []tableplan.Ref) (texts []string) {
	for _, ref := range refs {
		texts = appendText(texts, n.get(ref).plain())
	}
	return texts
}

// orderOf is bytes that sort as the values of ref do, with null last.
func orderOf(root node, ref tableplan.Ref) []byte {
	const signBit = 1 << 63
	value, present := root.get(ref), []byte{0}
	switch {
	case value.scalar == nil:
		return []byte{1}
	case ref.Kind == row.Long || ref.Kind == row.Timestamp:
		return binary.BigEndian.AppendUint64(present, uint64(row.LongOf(value.scalar))^signBit)
	case ref.Kind == row.Double:
		bits := uint64(row.LongOf(value.scalar))
		if bits&signBit != 0 {
			return binary.BigEndian.AppendUint64(present, bits^math.MaxUint64)
		}
		return binary.BigEndian.AppendUint64(present, bits^signBit)
	case ref.Kind == row.Decimal:
		return append(append(present, value.scalar[1]^0x80), value.scalar[2:]...)
	}
	return append(present, value.text...)
}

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
