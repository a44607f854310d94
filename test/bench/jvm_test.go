//go:build bench

package bench

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/taplake/taplake/test/harness"
)

var (
	icebergJars = []string{"org.apache.iceberg:iceberg-aws-bundle:1.12.0", "org.postgresql:postgresql:42.7.15"}
	hadoopJars  = []string{"org.apache.hadoop:hadoop-client-api:3.4.2", "org.apache.hadoop:hadoop-client-runtime:3.4.2"}
	peerHeap    = []string{"-Xmx8g", "-XX:+UseParallelGC"}
)

func classPath(b *testing.B, c *harness.Cluster, name string, artifacts ...[]string) string {
	return harness.Must(c.Do(append([]string{"classpath", name}, slices.Concat(artifacts...)...)...)).Get(b)
}

func peerFile(name string) string {
	return filepath.Join(harness.Root(), "test", "bench", "peers", name)
}

// peerText reads files of peers/, with each $name replaced by its value.
func peerText(b *testing.B, values map[string]string, names ...string) (text string) {
	for _, name := range names {
		text += string(harness.Must(os.ReadFile(peerFile(name))).Get(b))
	}
	return os.Expand(text, func(name string) string { return values[name] })
}

// listed writes each setting in the format, which takes its key and its value.
func listed(settings map[string]string, format, separator string) string {
	var parts []string
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		parts = append(parts, fmt.Sprintf(format, key, settings[key]))
	}
	return strings.Join(parts, separator)
}

func jdbcCatalog(c *harness.Cluster) map[string]string {
	return map[string]string{
		"catalog-impl": "org.apache.iceberg.jdbc.JdbcCatalog", "uri": "jdbc:postgresql://" + c.Env["POSTGRES_ADDRESS"] + "/" + c.Name,
		"jdbc.user": c.Env["POSTGRES_USER"], "warehouse": c.Warehouse, "io-impl": "org.apache.iceberg.aws.s3.S3FileIO",
		"s3.endpoint": c.Env["AWS_ENDPOINT_URL"], "s3.path-style-access": "true",
	}
}

// trinoOn starts Trino on taplake's catalogs if its API runs, and else on a peer's JDBC catalog.
func trinoOn(b *testing.B, c *harness.Cluster) *harness.Trino {
	if c.URL != "" {
		return c.Trino(fullSpeedTrino)
	}
	dir, values := b.TempDir(), maps.Clone(c.Env)
	values["DATABASE"] = c.Name
	harness.Check(b, os.Mkdir(filepath.Join(dir, "catalog"), 0o700))
	harness.Check(b, os.WriteFile(filepath.Join(dir, "catalog", "providers.properties"), []byte(peerText(b, values, "trino.properties")), 0o600))
	return harness.StartTrino(b, dir, fullSpeedTrino)
}

func logged(job *harness.Process, text string) func() error {
	return func() error {
		if !strings.Contains(job.Output(), text) {
			return fmt.Errorf("%s has no %q", job.Log, text)
		}
		return nil
	}
}

// timeJob times a peer from one condition to the other, and then ends it.
func timeJob(b *testing.B, job *harness.Process, started, finished func() error) result {
	defer job.Kill()
	job.Await(5*time.Minute, started)
	took := timed(func() { job.Await(2*time.Hour, finished) })
	return result{took: took, peakMiB: peakMiB(b, job.PID())}
}

func timeScript(b *testing.B, job *harness.Process) result {
	return timeJob(b, job, logged(job, "bench: started"), logged(job, "bench: finished"))
}

func drainWithSpark(b *testing.B, c *harness.Cluster, source *topic) result {
	jars := classPath(b, c, "spark", icebergJars,
		[]string{"org.apache.iceberg:iceberg-spark-runtime-4.1_2.13:1.12.0", "org.apache.spark:spark-sql-kafka-0-10_2.13:4.1.4"})
	venv := filepath.Join(c.Env["SERVICES_CACHE"], "spark")
	python := filepath.Join(venv, "bin", "python")
	harness.Must(harness.Output(exec.Command("python3", "-m", "venv", venv))).Get(b)
	harness.Must(harness.Output(exec.Command(python, "-m", "pip", "install", "pyspark==4.1.4"))).Get(b)
	env := map[string]string{"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": python, "TZ": "UTC"}
	return timeScript(b, c.Launch("spark", env, python, peerFile("spark_job.py"), c.Kafka(), source.name, string(encode(jdbcCatalog(c))), jars))
}

func flink(script, labelsColumn string) func(*testing.B, *harness.Cluster, *topic) result {
	return func(b *testing.B, c *harness.Cluster, source *topic) result {
		artifacts := []string{"org.apache.flink:flink-connector-kafka:5.0.0-2.1", "org.apache.iceberg:iceberg-flink-runtime-2.1:1.12.0"}
		var modules []string
		for module := range strings.FieldsSeq("clients table-api-java-bridge table-runtime table-planner-loader json connector-base connector-files") {
			modules = append(modules, "org.apache.flink:flink-"+module+":2.1.1")
		}
		const option = "'%s' = '%s'"
		sql := peerText(b, map[string]string{
			"labels": labelsColumn, "catalog": listed(jdbcCatalog(c), option, ", "),
			"source": listed(map[string]string{
				"connector": "kafka", "topic": source.name, "properties.bootstrap.servers": c.Kafka(),
				"scan.startup.mode": "earliest-offset", "scan.bounded.mode": "latest-offset",
			}, option, ", "),
		}, "flink-tables.sql", script)
		args := slices.Clone(peerHeap)
		for _, opened := range []string{"lang", "nio", "util"} {
			args = append(args, "--add-opens=java.base/java."+opened+"=ALL-UNNAMED")
		}
		args = append(args, "-cp", classPath(b, c, "flink", modules, icebergJars, hadoopJars, artifacts), peerFile("FlinkJob.java"), c.File("job.sql", sql))
		return timeScript(b, c.Launch("flink", map[string]string{"TZ": "UTC"}, "java", args...))
	}
}

func drainWithConnect(b *testing.B, c *harness.Cluster, source *topic) result {
	var modules []string
	for _, module := range []string{"kafka-connect", "parquet", "orc", "aws"} {
		modules = append(modules, "org.apache.iceberg:iceberg-"+module+":1.12.0")
	}
	jars := classPath(b, c, "connect", []string{"org.apache.kafka:connect-runtime:4.1.2", "org.slf4j:slf4j-simple:1.7.36"},
		icebergJars, hadoopJars, []string{"com.fasterxml.jackson.core:jackson-annotations:2.22"}, modules)
	db := c.OpenDatabase()
	harness.Must(db.Exec(peerText(b, nil, "jdbc-catalog.sql"))).Get(b)
	trino := trinoOn(b, c)
	trino.Rows(peerText(b, map[string]string{"warehouse": c.Warehouse}, "connect-table.sql"))
	trino.Stop()

	values := map[string]string{
		"kafka": c.Kafka(), "listen": harness.FreeAddress(b), "topic": source.name, "control": c.CreateTopic("control", 1),
		"tasks": fmt.Sprint(runtime.NumCPU()), "catalog": listed(jdbcCatalog(c), "iceberg.catalog.%s=%s", "\n"),
	}
	args := append(slices.Clone(peerHeap), "-cp", jars, "org.apache.kafka.connect.cli.ConnectStandalone")
	for _, name := range []string{"connect-worker.properties", "connect-sink.properties"} {
		args = append(args, c.File(name, peerText(b, values, name)))
	}
	job := c.Launch("connect", map[string]string{"TZ": "UTC"}, "java", args...)
	return timeJob(b, job, logged(job, "for partition "+source.name), func() error {
		var location string
		harness.Check(b, db.QueryRow("SELECT metadata_location FROM iceberg_tables").Scan(&location))
		if rows := totalRecords(b, c, location); rows < source.records {
			return fmt.Errorf("%d rows are appended", rows)
		}
		return nil
	})
}

// totalRecords reads the greatest count of rows that a snapshot in a table's metadata has.
func totalRecords(b *testing.B, c *harness.Cluster, location string) (rows int) {
	bucket, key, _ := strings.Cut(strings.TrimPrefix(location, "s3://"), "/")
	file := harness.Must(c.S3().GetObject(b.Context(), &s3.GetObjectInput{Bucket: &bucket, Key: &key})).Get(b)
	defer file.Body.Close()
	var metadata struct {
		Snapshots []struct {
			Summary struct {
				Records int `json:"total-records,string"`
			}
		}
	}
	harness.Check(b, json.NewDecoder(file.Body).Decode(&metadata))
	for _, snapshot := range metadata.Snapshots {
		rows = max(rows, snapshot.Summary.Records)
	}
	return rows
}
