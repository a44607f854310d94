//go:build integration

package integration

import (
	"os"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/taplake/taplake/test/harness"
)

const wikiPlugin = `
slug: wiki
defaultAudience: unrestricted
taps:
  - name: users
    schema: {type: object, properties: {id: {type: string}}}
  - name: pages
    docs: {title: Wiki pages}
    schema:
      type: object
      properties:
        id: {type: string}
        author: {type: string, title: Author, description: Who's to blame, x-transformForeignKey: {tap: users}}
        body: {type: string, x-transformEmbed: true}
`

func TestTrinoReadsTheCatalogAndSearchOutlivesItsIndex(t *testing.T) {
	c := harness.New(t)
	api := c.StartAPI()
	c.StartWorker("others", harness.Stages(t, "publish")...)
	publish := c.StartWorker("publish", "publish")
	c.Apply(wikiPlugin)
	c.Produce(c.Topic("wiki", "pages"),
		harness.Record("a", `{"id": "a", "author": "nobody", "body": "heron heron"}`, "load=7"),
		harness.Record("b", `{"id": "b", "body": "a grey heron"}`, "load=7"))
	c.Wait()

	trino := c.Trino()
	for query, want := range map[string]string{
		"SELECT title, row_count FROM providers.catalog.tables WHERE table_name = 'pages'":        "Wiki pages|2",
		"SELECT column_name FROM providers.catalog.columns WHERE table_name = 'pages' AND is_key": "id",
		"SELECT column_name, ref_table, ref_column FROM providers.catalog.foreign_keys":           "author|users|id",
		`SELECT load_id, "new" FROM providers.catalog.loads`:                                      "7|2",
		"SELECT check_name, failing_rows FROM providers.catalog.quality":                          "dangling_foreign_key|1",
		"SELECT remarks FROM system.jdbc.columns WHERE " + columnIs("wiki", "author"):             "Author: Who's to blame",
		"SELECT remarks FROM system.jdbc.columns WHERE " + columnIs("catalog", "is_ordering"):     "Whether it picks the newer version of a row",
	} {
		harness.SameRows(t, query, trino.Rows(query), []string{want})
	}

	hits := func() []string { return harness.Lines(c.Run("search", "heron", "--json")) }
	want := []string{`{"table":"wiki.pages","key":"a","snippet":"heron heron"}`, `{"table":"wiki.pages","key":"b","snippet":"a grey heron"}`}
	harness.SameRows(t, "the hits", hits(), want)
	for _, p := range []*harness.Process{api, publish} {
		p.Stop()
		harness.Check(t, os.RemoveAll(p.Data))
	}
	deleteSearchFiles(t, c)
	c.StartAPI()
	c.StartWorker("publish", "publish")
	hits()
	c.Wait()
	harness.SameRows(t, "the hits once the index was deleted", hits(), want)
}

func columnIs(schema, column string) string {
	return "table_cat = 'providers' AND table_schem = '" + schema + "' AND column_name = '" + column + "'"
}

func deleteSearchFiles(t *testing.T, c *harness.Cluster) {
	bucket, _, _ := strings.Cut(strings.TrimPrefix(c.Warehouse, "s3://"), "/")
	deleted := 0
	for _, object := range harness.Must(c.Objects(t.Context())).Get(t) {
		if strings.HasSuffix(*object.Key, ".search") {
			harness.Must(c.S3().DeleteObject(t.Context(), &s3.DeleteObjectInput{Bucket: &bucket, Key: object.Key})).Get(t)
			deleted++
		}
	}
	if deleted == 0 {
		t.Fatal("the warehouse has no file of a search index")
	}
}
