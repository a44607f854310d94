package embeds

import (
	"bytes"
	"regexp"
	"strings"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/renderer"
	"github.com/yuin/goldmark/renderer/html"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"

	"github.com/taplake/taplake/pipeline/limits"
)

// markdown lets HTML through, as only its text is kept. It has no tables: goldmark fills each row up to the width of the
// first, so a few kilobytes could take gigabytes.
var markdown = goldmark.New(goldmark.WithParser(boundedParser()), goldmark.WithExtensions(extension.TaskList),
	goldmark.WithRendererOptions(html.WithUnsafe(), renderer.WithNodeRenderers(util.Prioritized(extension.NewStrikethroughHTMLRenderer(), strikethroughPriority))))

// strikethroughPriority is the one that goldmark's own extension has.
const strikethroughPriority = 500

var (
	tableRule = regexp.MustCompile(`(?m)^[ \t:-]*\|[ \t:|-]*\r?$`)
	tableRow  = regexp.MustCompile(`(?m)^ {0,3}\|.*`)
)

// markdownText is the text that CommonMark shows.
func markdownText(source string) string {
	if strings.Contains(source, "|") {
		source = tableRow.ReplaceAllStringFunc(tableRule.ReplaceAllString(source, ""), func(row string) string {
			return strings.TrimSpace(strings.ReplaceAll(row, "|", " ")) + "\n" // a paragraph of its own
		})
	}
	var page bytes.Buffer
	for rest := []byte(source); len(rest) > 0; {
		document, parsed := parseStart(rest)
		_ = ast.Walk(document, dropTarget)
		// Neither fails in memory. The renderer may append to what it is given.
		_ = markdown.Renderer().Render(&page, rest[:parsed:parsed], document)
		rest = rest[parsed:]
	}
	return readHTML(&page)
}

// parseStart parses as much as fits in memory at once, and says how many bytes that is. It leaves a last block that may
// go on past a blank line to the next call, which would else take the rest of some code for markup, and what follows for code.
func parseStart(source []byte) (document ast.Node, parsed int) {
	piece := firstPiece(source)
	document = markdown.Parser().Parse(text.NewReader(piece))
	switch last := document.LastChild(); last.(type) {
	case *ast.FencedCodeBlock, *ast.HTMLBlock, *ast.List:
		if start := bytes.LastIndexByte(piece[:last.Pos()], '\n') + 1; start > 0 && len(piece) < len(source) {
			document.RemoveChild(document, last)
			return document, start
		}
	}
	return document, len(piece)
}

func firstPiece(source []byte) []byte {
	if len(source) <= limits.SearchMarkdownBytes {
		return source
	}
	piece := source[:limits.SearchMarkdownBytes]
	for _, gap := range []string{"\n\n", "\n", " "} {
		if at := bytes.LastIndex(piece, []byte(gap)); at > len(piece)/2 {
			return piece[:at+len(gap)]
		}
	}
	return piece
}

// dropTarget keeps a long address, which many links may refer to, from being written out for each.
func dropTarget(n ast.Node, _ bool) (ast.WalkStatus, error) {
	switch n := n.(type) {
	case *ast.Link:
		n.Destination, n.Title = nil, nil
	case *ast.Image:
		n.Destination, n.Title = nil, nil
	}
	return ast.WalkContinue, nil
}

// goldmark takes time by the square of how deep blocks nest, and of how many marks in a paragraph find no partner. Past
// these bounds, such marks are read as plain text.
const (
	deepestBlock = 32
	looseMarks   = 1000
)

func boundedParser() parser.Parser {
	blocks := parser.DefaultBlockParsers()
	for i, p := range blocks {
		if p := p.Value.(parser.BlockParser); p == parser.NewListParser() || p == parser.NewBlockquoteParser() {
			blocks[i].Value = shallow{p}
		}
	}
	inlines := append(parser.DefaultInlineParsers(), util.Prioritized(extension.NewStrikethroughParser(), strikethroughPriority))
	for i, p := range inlines {
		inlines[i].Value = rationed{p.Value.(parser.InlineParser), parser.NewContextKey()}
	}
	return parser.NewParser(parser.WithBlockParsers(blocks...), parser.WithInlineParsers(inlines...),
		parser.WithParagraphTransformers(parser.DefaultParagraphTransformers()...))
}

// shallow opens no block below deepestBlock.
type shallow struct{ parser.BlockParser }

// Open implements parser.BlockParser.
func (s shallow) Open(parent ast.Node, from text.Reader, state parser.Context) (ast.Node, parser.State) {
	depth := 0
	for n := parent; n != nil; n = n.Parent() {
		depth++
	}
	if depth > deepestBlock {
		return nil, parser.NoChildren
	}
	return s.BlockParser.Open(parent, from, state)
}

// rationed leaves the rest of a block alone after looseMarks marks that it could not parse, or that wait for a partner.
type rationed struct {
	parser.InlineParser
	count parser.ContextKey
}

// Parse implements parser.InlineParser.
func (r rationed) Parse(block ast.Node, from text.Reader, state parser.Context) ast.Node {
	loose, _ := state.Get(r.count).(int)
	if loose >= looseMarks {
		return nil
	}
	found := r.InlineParser.Parse(block, from, state)
	if _, waits := found.(*parser.Delimiter); waits || found == nil {
		state.Set(r.count, loose+1)
	}
	return found
}

// CloseBlock implements parser.CloseBlocker.
func (r rationed) CloseBlock(block ast.Node, from text.Reader, state parser.Context) {
	state.Set(r.count, nil)
	if closer, ok := r.InlineParser.(parser.CloseBlocker); ok {
		closer.CloseBlock(block, from, state)
	}
}
