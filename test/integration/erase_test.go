//go:build integration

package integration

import (
	"database/sql"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/taplake/taplake/test/erasetest"
	"github.com/taplake/taplake/test/harness"
)

func TestAnErasedKeyLeavesEveryObjectTopicTableAndLocalFile(t *testing.T) {
	t.Parallel()
	const grace = 8 * time.Second
	c := harness.New(t)
	c.Settings["TAPLAKE_FILE_GRACE"], c.Settings["TAPLAKE_COMMIT_EVERY"] = grace.String(), "200ms"
	c.StartAPI() // apart from the workers, so that its cache of the search index is its own
	c.StartWorker("worker", harness.Stages(t)...)
	db, client := c.OpenDatabase(), c.Client()
	erasetest.Erase(t, erasetest.Stack{
		Grace: grace, Run: c.Run,
		Holders: []string{`^table writers$`, `/api/state/publish/search/`, `^segment .*\.users-\d`, `^segment .*-checked\.`, `^segment .*\.quarantine-`},
		Each: func(visit erasetest.Visit) {
			erasetest.Folder(t, c.Dir, visit) // with the logs
			eachObject(t, c, visit)
			eachTable(t, db, visit)
			eachSegment(t, c, client, visit)
		},
	})
}

func eachObject(t *testing.T, c *harness.Cluster, visit erasetest.Visit) {
	client := c.S3()
	for _, object := range harness.Must(c.Objects(t.Context())).Get(t) {
		reply, err := client.GetObject(t.Context(), &s3.GetObjectInput{Bucket: new("warehouse"), Key: object.Key})
		if err != nil && strings.Contains(err.Error(), "NoSuchKey") {
			continue // the sweep has just deleted it
		}
		harness.Check(t, err)
		visit(*object.Key, harness.Must(io.ReadAll(reply.Body)).Get(t))
		harness.Check(t, reply.Body.Close())
	}
}

func eachTable(t *testing.T, db *sql.DB, visit erasetest.Visit) {
	eachValue(t, db, `SELECT tablename FROM pg_tables WHERE schemaname = 'public'`, func(name []byte) {
		eachValue(t, db, `SELECT * FROM `+string(name), func(value []byte) { visit("table "+string(name), value) })
	})
}

func eachValue(t *testing.T, db *sql.DB, query string, visit func([]byte)) {
	rows, err := db.QueryContext(t.Context(), query)
	harness.Check(t, err)
	defer rows.Close()
	targets := make([]any, len(harness.Must(rows.Columns()).Get(t)))
	for rows.Next() {
		for i := range targets {
			targets[i] = new([]byte)
		}
		harness.Check(t, rows.Scan(targets...))
		for _, value := range targets {
			visit(*value.(*[]byte))
		}
	}
	harness.Check(t, rows.Err())
}

// eachSegment reads the topics from the broker's disk, which has more than a consumer is shown. It passes over only the
// segments that end before their partition's start. The broker deletes those when it next looks, every five minutes.
func eachSegment(t *testing.T, c *harness.Cluster, client *kgo.Client, visit erasetest.Visit) {
	for _, dir := range harness.Must(filepath.Glob(filepath.Join(c.Env["SERVICES_DIR"], "kafka", "data", c.Name+"*"))).Get(t) {
		start, segments := partitionStart(t, client, filepath.Base(dir)), harness.Must(filepath.Glob(dir+"/*.log")).Get(t)
		for i, path := range segments {
			if i+1 < len(segments) && harness.Must(strconv.ParseInt(strings.TrimSuffix(filepath.Base(segments[i+1]), ".log"), 10, 64)).Get(t) <= start {
				continue
			}
			visit("segment "+path, harness.Must(os.ReadFile(path)).Get(t))
		}
	}
}

// partitionStart is the first offset of the partition that a broker keeps in a folder.
func partitionStart(t *testing.T, client *kgo.Client, folder string) int64 {
	const earliest = -2
	at, partition := strings.LastIndexByte(folder, '-'), kmsg.NewListOffsetsRequestTopicPartition()
	harness.Must(fmt.Sscan(folder[at+1:], &partition.Partition)).Get(t)
	partition.Timestamp = earliest
	request := kmsg.NewPtrListOffsetsRequest()
	request.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: folder[:at], Partitions: []kmsg.ListOffsetsRequestTopicPartition{partition}}}
	found := harness.Must(request.RequestWith(t.Context(), client)).Get(t).Topics[0].Partitions[0]
	harness.Check(t, kerr.ErrorForCode(found.ErrorCode))
	return found.Offset
}
