package layout_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestEveryLinkLeadsToAFileAndEveryPageIsInTheReadme(t *testing.T) {
	pages, err := filepath.Glob("../../docs/*.md")
	if err != nil {
		t.Fatal(err)
	}
	guides, err := filepath.Glob("../../docs/guides/*.md")
	if err != nil {
		t.Fatal(err)
	}
	pages = append(pages, guides...)
	readme, link := read(t, "../../README.md"), regexp.MustCompile(`\]\(([^)#:]+)[)#]`)
	for _, page := range pages {
		if name := strings.TrimPrefix(page, "../../"); !strings.Contains(readme, "("+name+")") {
			t.Errorf("the README does not lead to %s", name)
		}
	}
	for _, page := range append(pages, "../../README.md") {
		for _, target := range link.FindAllStringSubmatch(read(t, page), -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(page), target[1])); err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
	}
}

func TestEveryLimitIsInTheDocs(t *testing.T) {
	page := read(t, "../../docs/limits.md")
	for _, name := range regexp.MustCompile(`(?m)^\t([A-Z]\w+) += `).FindAllStringSubmatch(read(t, "../../pipeline/limits/limits.go"), -1) {
		if !strings.Contains(page, "`"+name[1]+"`") {
			t.Errorf("docs/limits.md lacks %s", name[1])
		}
	}
}
