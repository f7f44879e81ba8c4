import { entity, files } from "fde";

const products = (name: string, file: string, format: "debezium" | "maxwell") =>
  entity(name, {
    mode: "incremental",
    key: "id",
    columns: { id: "integer", name: "varchar", description: "varchar", weight: "double" },
    source: files(`landing/${file}.txt`),
    changes: { format },
  });

export default [
  products("mysql_bare", "debezium-data-schema-exclude", "debezium"),
  products("mysql_wrapped", "debezium-data-schema-include", "debezium"),
  products("postgres_bare", "debezium-postgres-data-schema-exclude", "debezium"),
  products("postgres_wrapped", "debezium-postgres-data-schema-include", "debezium"),
  products("keyless", "debezium-postgres-data-replica-identity", "debezium"),
  products("maxwell", "maxwell-data", "maxwell"),
];
