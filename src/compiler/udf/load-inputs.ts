// Selects, from the reads that were recorded while the project loaded, those that can affect one function. A value
// that is read can only reach the function through the statement or the package that read it, so a read counts exactly
// if that statement or package is covered.
import { sep } from "node:path";
import type { AnyNode } from "acorn";
import { packageLoads, type Read } from "../../definition/loader/load-trace.ts";
import type { Package } from "./packages.ts";
import { getAssignedValue, getCalleeName, type Program } from "./program.ts";
import { isDeferring, listNodes } from "./tree.ts";

/** What a package reads here describes the machine, as when it selects a binary for the C library. */
const SYSTEM_PATH = /^\/(proc|sys|dev|etc|usr|lib)\//;

/** Returns the top-level statements that caused a read. */
function findReaders({ frames }: Read, program: Program): AnyNode[] {
  const readers: AnyNode[] = [];
  const callers: AnyNode[] = [];
  for (const { offset, isAsync } of frames) {
    const contains = ({ start, end }: AnyNode): boolean => start <= offset && offset < end;
    const statement = [...program.statements.keys()].find(contains);
    if (!statement) continue;
    // A CommonJS module runs once, for whichever statement requires it first.
    if (getCalleeName(getAssignedValue(statement)) === "__commonJS") readers.push(statement);
    const isTopLevel = !listNodes(statement).some((node) => isDeferring(node) && contains(node));
    if (isTopLevel && !isAsync) return [...readers, statement];
    callers.push(statement);
  }
  // After an `await` or in a callback, the stack does not say which statement started the work.
  return callers;
}

export function selectLoadReads(
  reads: readonly Read[],
  program: Program,
  statements: ReadonlySet<AnyNode>,
  packages: readonly Package[],
): Read[] {
  const isInPackage = (path: string): boolean => packages.some(({ directory }) => path.startsWith(directory + sep));
  const isIgnored = ({ input, isByPackage }: Read): boolean =>
    input.kind === "file" && isByPackage && SYSTEM_PATH.test(input.path) && !input.path.startsWith(process.cwd() + sep);
  return [
    ...reads.filter((read) => findReaders(read, program).some((statement) => statements.has(statement))),
    ...packageLoads.reads.filter(({ modulePaths }) => modulePaths.some(isInPackage)),
  ].filter((read) => !isIgnored(read));
}
