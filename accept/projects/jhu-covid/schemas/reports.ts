import { entity, files, model } from "fde";

export const reports = entity("reports", {
  mode: "snapshot",
  columns: {
    county: { type: "varchar", field: "Admin2", optional: true },
    province: { type: "varchar", field: ["Province_State", "Province/State"] },
    country: { type: "varchar", field: ["Country_Region", "Country/Region"] },
    last_update: { type: "timestamp", format: ["%m/%d/%Y %H:%M", "%m/%d/%y %H:%M"] },
    confirmed: "integer",
    deaths: "integer",
  },
  source: files("landing/daily/{ds:MM-dd-yyyy}.csv"),
});

export const countries = model("countries", {
  sql: "SELECT country, sum(confirmed) AS confirmed, sum(deaths) AS deaths FROM reports GROUP BY country",
});

export const newCases = model("new_cases", {
  ranges: { countries: { before: 1 } },
  sql: `SELECT country, sum(CASE WHEN ds = $ds THEN confirmed ELSE -confirmed END) AS cases
    FROM countries GROUP BY country`,
});
