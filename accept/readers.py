# Reads tables with third-party libraries. Each input line is a JSON request, and each output line is its response.
import json
import os
import sys
from datetime import date
from functools import cache

import pyarrow
import pyarrow.parquet


def load_iceberg_table(table, catalog):
    """Loads `table` by name from the REST catalog at the URL `catalog` or, without one, from its directory."""
    from pyiceberg.catalog.rest import RestCatalog
    from pyiceberg.table import StaticTable

    names = {"s3.endpoint": "AWS_ENDPOINT_URL", "s3.region": "AWS_REGION"}
    settings = {name: os.environ[variable] for name, variable in names.items() if variable in os.environ}
    return RestCatalog("fde", uri=catalog, **settings).load_table(table) if catalog else StaticTable.from_metadata(table, settings)


def read_iceberg(table, where=None, columns=("*",), version=None, catalog=None):
    scan = load_iceberg_table(table, catalog).scan(where or "true", tuple(columns), snapshot_id=version)
    return scan.to_arrow(), len(scan.plan_files())


def read_iceberg_polars(table):
    import polars

    return polars.scan_iceberg(load_iceberg_table(table, None)).collect().to_arrow(), None


def read_delta_polars(table):
    import polars

    return polars.read_delta(table).to_arrow(), None


def read_delta_pandas(table):
    from deltalake import DeltaTable

    return pyarrow.Table.from_pandas(DeltaTable(table).to_pandas()), None


def read_delta_sql(table, where=None, columns=("*",), version=None):
    from deltalake import DeltaTable, QueryBuilder

    session = QueryBuilder().register("t", DeltaTable(table, version=version))
    query = f"SELECT {', '.join(columns)} FROM t WHERE {where or 'true'}"
    return pyarrow.table(session.execute(query).read_all()), None


def read_delta_arrow(table, filters=None, version=None):
    from deltalake import DeltaTable

    filters = filters and [(name, operator, date.fromisoformat(value) if name == "ds" else value) for name, operator, value in filters]
    dataset = DeltaTable(table, version=version).to_pyarrow_dataset()
    condition = filters and pyarrow.parquet.filters_to_expression(filters)
    return dataset.to_table(filter=condition), len(list(dataset.get_fragments(condition)))


def count_delta_files(table, partitions):
    from deltalake import DeltaTable

    return None, len(DeltaTable(table).file_uris([tuple(condition) for condition in partitions]))


def delete_delta_rows(table):
    from deltalake import DeltaTable

    DeltaTable(table).delete()
    return None, None


@cache
def get_spark_session():
    from pyspark.sql import SparkSession

    settings = {
        "spark.master": "local[1]",
        "spark.ui.enabled": "false",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        "spark.sql.sources.parallelPartitionDiscovery.threshold": "10000",
        "spark.sql.files.openCostInBytes": "0",
    }
    return SparkSession.builder.config(map=settings).getOrCreate()


def read_spark(table, where=None):
    rows = get_spark_session().read.parquet(table).where(where or "true")
    return rows.toArrow(), rows._jdf.queryExecution().sparkPlan().collectLeaves().head().selectedPartitions().totalNumberOfFiles()


READERS = {
    "iceberg": read_iceberg,
    "iceberg_polars": read_iceberg_polars,
    "delta_polars": read_delta_polars,
    "delta_pandas": read_delta_pandas,
    "delta_sql": read_delta_sql,
    "delta_arrow": read_delta_arrow,
    "delta_files": count_delta_files,
    "delta_delete": delete_delta_rows,
    "spark": read_spark,
}

# Redirect stdout to stderr, so that output from libraries does not mix with the responses.
responses = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)
for line in sys.stdin:
    request = json.loads(line)
    try:
        output_path = request.pop("outputPath")
        rows, files = READERS[request.pop("reader")](**request)
        if rows is not None:
            pyarrow.parquet.write_table(rows, output_path)
        response = {"files": files}
    except BaseException as error:  # A Rust panic is not a subclass of Exception.
        response = {"error": f"{type(error).__name__}: {error}"}
    print(json.dumps(response), file=responses, flush=True)
