package iceberg

import (
	"fmt"
	"path"
	"regexp"
	"strconv"
	"strings"

	"github.com/taplake/taplake/pipeline/control"
)

// FileName is what the name of a file says about who wrote it: <writer>-e<epoch>-n<number>.<suffix>.
type FileName struct {
	Writer        string
	Epoch, Number int64
	Suffix        string
}

var fileNamePattern = regexp.MustCompile(`^(.+)-e(\d+)-n(\d+)\.(.+)$`)

// ParseFileName reads the name of a file that a Session wrote.
func ParseFileName(location string) (name FileName, ok bool) {
	m := fileNamePattern.FindStringSubmatch(path.Base(location))
	if m == nil {
		return name, false
	}
	epoch, epochErr := strconv.ParseInt(m[2], 10, 64)
	number, numberErr := strconv.ParseInt(m[3], 10, 64)
	return FileName{m[1], epoch, number, m[4]}, epochErr == nil && numberErr == nil
}

func (n FileName) String() string {
	return fmt.Sprintf("%s-e%d-n%d.%s", n.Writer, n.Epoch, n.Number, n.Suffix)
}

// serialsSuffix ends the name of a data file, with its first serial and its span.
const serialsSuffix = "r%d-%d.parquet"

// Serials is the range of serials that a data file covers. It reports false for any other file.
func (n FileName) Serials() (first Serial, span int64, ok bool) {
	_, err := fmt.Sscanf(n.Suffix, serialsSuffix, &first, &span)
	return first, span, err == nil
}

// newLocation is a folder that no other table has or had.
func (l *Lake) newLocation(name control.TableName) string {
	area := "providers"
	workspace, rest, _ := strings.Cut(name.Catalog, ".")
	if rest == "raw" {
		area = "raw"
	}
	return l.locate(area, pathSafe(workspace), pathSafe(name.Namespace), pathSafe(name.Name)+"-"+control.NewID())
}

func (l *Lake) locate(segments ...string) string {
	return strings.TrimSuffix(l.Objects.Root(), "/") + "/" + strings.Join(segments, "/")
}

// pathSafe keeps of a name what every file system, object store and reader takes as it is.
func pathSafe(name string) string {
	const longest = 64
	safe := strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || r == '-' {
			return r
		}
		return '_'
	}, name)
	return safe[:min(len(safe), longest)]
}
