"""The job as Spark users write it: Structured Streaming, with a MERGE for each micro-batch."""
import json
import sys
import time

import pyspark
from pyspark.sql import DataFrame, SparkSession

kafka, topic, catalog, class_path = sys.argv[1], sys.argv[2], json.loads(sys.argv[3]), sys.argv[4]
USER = "struct<id: string, name: string, email: string>"
RECORD = f"""id string, number bigint, title string, body string, url string, state string, priority bigint,
    estimate double, archived boolean, createdAt timestamp, updatedAt timestamp, creator {USER}, assignee {USER},
    team struct<id: string, name: string>, subscriberIds array<string>,
    labels array<struct<id: string, name: string, color: string>>"""
MAIN = """id, number, title, body, url, state, priority, estimate, archived, createdAt created_at, updatedAt updated_at,
    creator.id creator__id, creator.name creator__name, creator.email creator__email, assignee.id assignee__id,
    assignee.name assignee__name, assignee.email assignee__email, team.id team__id, team.name team__name,
    subscriberIds subscriber_ids"""
CHILD = """select w.id parent_pk, bigint(n) ordinal, w.updatedAt updated_at, l.id, l.name, l.color
    from winners w lateral view posexplode(labels) as n, l"""
TABLE = """using iceberg tblproperties ('format-version' = '2', 'write.parquet.compression-level' = '1',
    'write.merge.mode' = 'merge-on-read', 'write.delete.mode' = 'merge-on-read', 'write.distribution-mode' = 'none')"""

spark = SparkSession.builder.config(map={
    "spark.master": "local[*]", "spark.driver.memory": "8g",
    "spark.driver.extraClassPath": f"{pyspark.__path__[0]}/jars/*:{class_path}",
    "spark.ui.enabled": "false", "spark.sql.shuffle.partitions": "2",
    "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
    "spark.sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
    **{f"spark.sql.catalog.lake.{key}": value for key, value in catalog.items()}}).getOrCreate()
spark.createDataFrame([], RECORD).createTempView("winners")
spark.sql("create namespace lake.bench")
spark.sql(f"create table lake.bench.issues {TABLE} as select {MAIN} from winners")
spark.sql(f"create table lake.bench.issues__labels {TABLE} as {CHILD}")
spark.sql(f"create table lake.bench.issues_raw (partition int, offset bigint, value binary) {TABLE}")


def merge(batch: DataFrame, _: int) -> None:
    sql = batch.sparkSession.sql
    batch.select("partition", "offset", "value").writeTo("lake.bench.issues_raw").append()
    batch.selectExpr(f"inline(array(from_json(string(value), '{RECORD}')))").createOrReplaceTempView("records")
    sql("refresh table lake.bench.issues")
    winners = sql("""
        select r.* from (select *, row_number() over (partition by id order by updatedAt desc) place from records) r
        left join lake.bench.issues t on r.id = t.id
        where place = 1 and r.id is not null and (t.id is null or r.updatedAt >= t.updated_at)""").localCheckpoint()
    winners.createOrReplaceTempView("winners")
    sql(f"""merge into lake.bench.issues t using (select {MAIN} from winners) s on t.id = s.id
        when matched then update set * when not matched then insert *""")
    sql("merge into lake.bench.issues__labels t using winners s on t.parent_pk = s.id when matched then delete")
    sql(f"insert into lake.bench.issues__labels {CHILD}")


source = spark.readStream.format("kafka").options(**{
    "kafka.bootstrap.servers": kafka, "subscribe": topic, "startingOffsets": "earliest"}).load()
print("bench: started", flush=True)
stream = source.writeStream.foreachBatch(merge).option("checkpointLocation", "spark-checkpoints")
stream.trigger(availableNow=True).start().awaitTermination()
print("bench: finished", flush=True)
time.sleep(3600)
