# Reads the REST catalog with PyIceberg. Each input line is a JSON request, and each output line is its response.
import json
import sys
from functools import cache

from pyiceberg.catalog.rest import RestCatalog


@cache
def get_catalog(properties_json):
    return RestCatalog("fde", **json.loads(properties_json))


def list_tables(catalog):
    return [name for namespace in catalog.list_namespaces() for _, name in catalog.list_tables(namespace)]


def read_column(catalog, table, column):
    return sorted(int(value) for value in catalog.load_table(table).scan().to_arrow()[column].to_pylist())


OPERATIONS = {
    "list_tables": list_tables,
    "read_column": read_column,
    "table_exists": RestCatalog.table_exists,
    "drop_table": RestCatalog.drop_table,
}

for line in sys.stdin:
    properties, operation, *arguments = json.loads(line)
    try:
        response = OPERATIONS[operation](get_catalog(json.dumps(properties)), *arguments)
    except Exception as error:
        response = f"{type(error).__name__}: {error}"
    print(json.dumps(response), flush=True)
