"""Reflects the database at the URL in argv[1] with SQLAlchemy, queries it, and prints the results as JSON."""

import json
import sys

import sqlalchemy

engine = sqlalchemy.create_engine(sys.argv[1])
metadata = sqlalchemy.MetaData()
metadata.reflect(engine)
arr = metadata.tables["arr_latest"]
query = sqlalchemy.select(arr).where(arr.c.plan != "free").order_by(arr.c.plan)
with engine.connect() as connection:
    # stream_results reads through DECLARE and FETCH.
    rows = [[str(value) for value in row] for row in connection.execution_options(stream_results=True).execute(query)]
columns = {column.name: str(column.type) for column in arr.columns}
print(json.dumps({"tables": sorted(metadata.tables), "columns": columns, "rows": rows}))
