import { entity, event, files } from "fde";

export const flights = event("flights", {
  time: "flown_on",
  columns: {
    year: "integer",
    month: "integer",
    day: "integer",
    flown_on: { type: "date", sql: "make_date(year, month, day)" },
    departure_hour: { type: "integer", field: "hour" },
    dep_delay: "integer",
    arr_delay: "integer",
    carrier: "varchar",
    tailnum: "varchar",
    origin: "varchar",
    dest: "varchar",
  },
  source: files("landing/flights/*.csv.gz"),
});

export const weather = event("weather", {
  grain: "hour",
  time: "time_hour",
  columns: {
    origin: "varchar",
    local_day: { type: "integer", field: "day" },
    local_hour: { type: "integer", field: "hour" },
    wind_gust: "double",
    time_hour: "timestamptz",
  },
  source: files("landing/weather.csv", { nulls: "NA" }),
});

export const airlines = entity("airlines", {
  mode: "static",
  key: "carrier",
  columns: { carrier: "varchar", name: "varchar" },
  source: files("landing/airlines.csv"),
});
