import * as z from "zod";
import { toDotPath } from "zod/v4/core";
import { deduplicate } from "../util/collections.ts";
import { formatList, suggestName } from "../util/format.ts";
import { type Config, configSchema } from "./config.ts";
import { type ModelDefinition, pipelineSchema, sqlModelSchema } from "./models.ts";
import { PULLED_KINDS } from "./source-kinds/lookup.ts";
import { type EntityDefinition, type EventDefinition, entitySchema, eventSchema } from "./sources.ts";

export type Definition = EventDefinition | EntityDefinition | ModelDefinition;
export type ValidationResult<T> = { readonly value: T } | { readonly errorMessages: readonly string[] };

type Issue = z.core.$ZodIssue;

const SOURCE_FORMS = formatList(['files("path/*.csv")', ...PULLED_KINDS.map((kind) => `${kind}(...)`)], "or");

const formatInput = (value: unknown): string => (JSON.stringify(value) ?? typeof value).slice(0, 80);

/** Returns the issues of the first union branch that has the same type as the input, which the user probably meant. */
function findIntendedBranch(branches: Issue[][]): Issue[] | undefined {
  const isTypeMismatch = (issue: Issue): boolean =>
    issue.path.length === 0 &&
    (issue.code === "invalid_type" || (issue.code === "invalid_union" && !findIntendedBranch(issue.errors)));
  return branches.find((issues) => !issues.some(isTypeMismatch));
}

/** Returns the names of the types that a union allows. */
const listExpectedTypes = (issue: Issue): string[] =>
  issue.code === "invalid_union"
    ? issue.errors.flat().flatMap(listExpectedTypes)
    : "expected" in issue
      ? [issue.expected]
      : [];

/** Formats an invalid discriminator, such as `mode` or a stage's `kind`. Zod's `input` is then the whole object. */
function formatDiscriminatorIssue({ input, path, message }: Issue): string {
  const actual: unknown = Object(input)[String(path.at(-1))];
  const expected = message.replace(/^.*Expected /, "expected one of ").replaceAll("'", '"');
  return `${expected}, but found ${actual === undefined ? "nothing" : formatInput(actual)}`;
}

function formatIssue(issue: Issue, parentPath: readonly PropertyKey[]): string[] {
  const path = [...parentPath, ...issue.path];
  const prefix = path.length > 0 ? `${toDotPath(path)}: ` : "";
  if (issue.code === "unrecognized_keys") {
    return issue.keys.map((key) => `${prefix}unknown option "${key}". ${suggestName(key, issue.message.split(" "))}`);
  }
  const branchIssues = issue.code === "invalid_union" ? findIntendedBranch(issue.errors) : undefined;
  if (branchIssues) return branchIssues.flatMap((branchIssue) => formatIssue(branchIssue, path));
  if (issue.code === "invalid_union" && issue.errors.length === 0)
    return [`${prefix}${formatDiscriminatorIssue(issue)}`];
  if (issue.input === undefined) return [`${prefix}this is required`];
  const message =
    issue.code === "invalid_union"
      ? `expected ${path.at(-1) === "source" || path.at(-1) === "bootstrap" ? SOURCE_FORMS : deduplicate(listExpectedTypes(issue)).join(" or ")}`
      : issue.message.replace(/^Invalid (input|option): |, received \w+$/g, "");
  return [`${prefix}${message}, but found ${formatInput(issue.input)}`];
}

/** Only the error map has access to a schema's known keys, so it returns them as the issue's message. */
const errorMap: z.core.$ZodErrorMap = (issue) => {
  if (issue.code !== "unrecognized_keys" || !(issue.inst instanceof z.ZodObject)) return undefined;
  return Object.keys(issue.inst.shape)
    .filter((key) => key !== "kind" && key !== "name")
    .join(" ");
};

function validateWithSchema<T>(schema: z.ZodType<T>, value: unknown): ValidationResult<T> {
  const parsed = schema.safeParse(value, { reportInput: true, error: errorMap });
  if (parsed.success) return { value: parsed.data };
  return { errorMessages: parsed.error.issues.flatMap((issue) => formatIssue(issue, [])) };
}

export const validateConfig = (value: unknown): ValidationResult<Config> => validateWithSchema(configSchema, value);

export function validateTable(value: { readonly kind: string }): ValidationResult<Definition> {
  if (value.kind === "event") return validateWithSchema(eventSchema, value);
  if (value.kind === "entity") return validateWithSchema(entitySchema, value);
  return "sql" in value ? validateWithSchema(sqlModelSchema, value) : validateWithSchema(pipelineSchema, value);
}
