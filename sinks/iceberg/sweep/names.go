package sweep

import (
	"path"
	"regexp"
	"strconv"
	"strings"
)

// fileName is what the name of a file says of who wrote it. It is zero for a file that no writer
// wrote, such as a table's first metadata.
type fileName struct {
	writer        string
	epoch, number int64
}

var writtenName = regexp.MustCompile(`^(.+)-e(\d{1,18})-n(\d{1,18})\.`)

func parseName(location string) fileName {
	match := writtenName.FindStringSubmatch(path.Base(location))
	if match == nil {
		return fileName{}
	}
	epoch, _ := strconv.ParseInt(match[2], 10, 64) // the pattern admits only numbers that fit
	number, _ := strconv.ParseInt(match[3], 10, 64)
	return fileName{match[1], epoch, number}
}

// tapID is the tap of a shard's writer. For any other writer it is no tap's ID.
func (n fileName) tapID() string {
	id, _, _ := strings.Cut(n.writer, ".")
	return id
}
