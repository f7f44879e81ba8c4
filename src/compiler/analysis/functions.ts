// Classifies DuckDB's functions by what their results depend on. A test checks these lists against `duckdb_functions()`.
import type { Node } from "../../engine/ast.ts";

const parseNameSet = (text: string): ReadonlySet<string> => new Set(text.trim().split(/\s+/));

/** Some of these parse as column references. */
export const CLOCK_FUNCTIONS = parseNameSet(`
  now today ago current_date current_time current_timestamp localtime localtimestamp current_localtime
  current_localtimestamp get_current_time get_current_timestamp transaction_timestamp pg_conf_load_time
  pg_postmaster_start_time`);

export const RANDOM_FUNCTIONS = parseNameSet(
  "random setseed uuid uuidv4 uuidv7 gen_random_uuid nextval currval setval",
);

export const ENVIRONMENT_FUNCTIONS = parseNameSet(`
  current_setting getvariable getenv version current_database current_catalog current_schema current_schemas
  current_query current_query_id current_connection_id current_transaction_id txid_current in_search_path stats
  vector_type write_log sleep_ms pg_sleep get_block_size pg_get_viewdef pg_get_constraintdef`);

export const PURE_TABLE_FUNCTIONS = parseNameSet("range generate_series unnest repeat json_each json_tree");

/** Scalar functions that return a row for each element. */
export const SET_RETURNING_FUNCTIONS = parseNameSet("unnest unlist generate_subscripts regexp_split_to_table");

/** Aggregates whose result depends on the order of their rows. */
export const ORDER_DEPENDENT_AGGREGATES = parseNameSet("first last list array_agg string_agg group_concat listagg");

/** Aggregates for which the order only breaks ties. */
export const TIE_DEPENDENT_AGGREGATES = parseNameSet(`
  any_value arbitrary mode arg_max arg_min argmax argmin max_by min_by arg_max_null arg_min_null arg_max_nulls_last
  arg_min_nulls_last`);

/** Aggregates and windows that no ORDER BY makes deterministic, each with a suggested replacement. */
export const NONDETERMINISTIC_AGGREGATES: ReadonlyMap<string, string> = new Map([
  ["approx_quantile", "quantile_cont"],
  ["reservoir_quantile", "quantile_disc"],
  ["approx_top_k", "GROUP BY with ORDER BY and LIMIT"],
  ["fill", "last_value(x IGNORE NULLS) and first_value(x IGNORE NULLS)"],
  ["json_group_array", "to_json(list(x))"],
  ["json_group_object", "to_json(map(list(k ORDER BY k), list(v ORDER BY k)))"],
  ["json_group_structure", "json_structure"],
  ["variant_group_array", "list(x)"],
  ["variant_group_object", "map(list(k ORDER BY k), list(v ORDER BY k))"],
]);

/** Macros over aggregates. They skip nulls and take no FILTER. */
export const AGGREGATE_MACROS = parseNameSet("geomean geometric_mean wavg weighted_avg");

const COMMUTATIVE_AGGREGATES = parseNameSet(`
  count count_star count_if countif sum sum_no_overflow fsum sumkahan kahan_sum avg mean favg decimal_average min max
  product median mad quantile quantile_cont quantile_disc stddev stddev_pop stddev_samp variance var_pop var_samp sem
  skewness kurtosis kurtosis_pop entropy corr covar_pop covar_samp regr_avgx regr_avgy regr_count regr_intercept
  regr_r2 regr_slope regr_sxx regr_sxy regr_syy bit_and bit_or bit_xor bitstring_agg bool_and bool_or histogram
  histogram_exact approx_count_distinct combine_aggr lttb`);

export const getFunctionName = (node: Node): string => node.function_name?.toLowerCase() ?? "";

export const isAggregate = (node: Node): boolean =>
  node.class === "FUNCTION" &&
  [
    COMMUTATIVE_AGGREGATES,
    ORDER_DEPENDENT_AGGREGATES,
    TIE_DEPENDENT_AGGREGATES,
    NONDETERMINISTIC_AGGREGATES,
    AGGREGATE_MACROS,
  ].some((names) => names.has(getFunctionName(node)));
