"""Prints columns of one table as JSON Lines, read by PyIceberg through taplake's REST catalog."""
import json
import os
import sys

from pyiceberg.catalog import load_catalog


def main(url: str, table: str, *columns: str) -> None:
    catalog = load_catalog("providers", **{
        "type": "rest", "uri": f"{url}/iceberg", "warehouse": "default", "token": os.environ["TAPLAKE_TOKEN"],
        "s3.endpoint": os.environ["AWS_ENDPOINT_URL"], "s3.region": os.environ["AWS_REGION"],
        "s3.access-key-id": os.environ["AWS_ACCESS_KEY_ID"], "s3.secret-access-key": os.environ["AWS_SECRET_ACCESS_KEY"]})
    for row in catalog.load_table(table).scan(selected_fields=columns).to_arrow().to_pylist():
        print(json.dumps(row))


if __name__ == "__main__":
    main(*sys.argv[1:])
