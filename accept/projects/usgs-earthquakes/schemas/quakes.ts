import { event, files } from "fde";

export const quakes = event("quakes", {
  time: "happened_at",
  key: "id",
  columns: {
    id: "varchar",
    happened_at: { type: "timestamp", field: "properties.time", format: "epoch_ms" },
    magnitude: { type: "decimal(4,2)", field: "properties.mag" },
    place: { type: "varchar", field: "properties.place" },
    depth: { type: "double", field: "geometry.coordinates[2]" },
  },
  source: files("landing/earthquakes.json", { records: "features", onChange: "append" }),
});
