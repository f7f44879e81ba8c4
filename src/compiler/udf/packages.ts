// Fingerprints of npm packages. A package counts by the content of its files and of those of its dependencies, because
// a linked, patched or `file:` package changes without a new version.
import { existsSync, readdirSync, readFileSync, realpathSync, statSync } from "node:fs";
import { isBuiltin } from "node:module";
import { dirname, join, sep } from "node:path";
import { computeBuildHash, readCacheFile, writeCacheFile } from "../../storage/local-cache.ts";
import { deduplicate, getOrCreate } from "../../util/collections.ts";
import { createLazy } from "../../util/concurrency.ts";
import { computeHash, hashJson } from "../../util/hash.ts";
import { hasLocalTimeCall } from "./machine-zone.ts";

export interface Package {
  readonly directory: string;
  readonly digest: string;
  /** The environment variables that its code names. */
  readonly envNames: readonly string[];
  readonly usesLocalTime: boolean;
  readonly dependencyNames: readonly string[];
  /** The latest change time of its files, in epoch milliseconds. */
  readonly changedAt: number;
}

/** A cache entry is valid while no file's size, inode or change time differs. Unlike mtime, ctime cannot be set. */
type CacheEntry = Package & { readonly statDigest: string };

const CACHE_FILE = "packages.json";
/** Invalidates the cache entries of another build of fde, whose keys may differ. */
const getBuildHash = createLazy(() => computeBuildHash(import.meta.url));
const CODE_FILE = /\.[cm]?[jt]s$/;
const DOCUMENTATION_FILE = /\.(md|map|d\.[cm]?ts|tsbuildinfo)$/;
const ENV_REFERENCE = /\bprocess\.env(?:\??\.|\[["'`])(\w+)/g;
const IMPORT_REFERENCE = /\b(?:from|import|require)\s*\(?["']([@\w][^"'\s]*)["']/g;

export const getPackageName = (specifier: string): string =>
  specifier.split("/", specifier.startsWith("@") ? 2 : 1).join("/");

/** Follows Node's lookup. `require.resolve` cannot do it, since `exports` may hide both `package.json` and the entry. */
function findPackageDirectory(name: string, fromDirectory: string): string | undefined {
  const candidate = join(fromDirectory, "node_modules", name);
  if (existsSync(candidate)) return realpathSync(candidate);
  return dirname(fromDirectory) === fromDirectory ? undefined : findPackageDirectory(name, dirname(fromDirectory));
}

function readManifest(directory: string) {
  const path = join(directory, "package.json");
  return existsSync(path) ? JSON.parse(readFileSync(path, "utf8").trim()) : {};
}

function listFiles(directory: string, excludedDirectory: string, prefix = ""): string[] {
  return readdirSync(join(directory, prefix), { withFileTypes: true }).flatMap((entry) => {
    const [name, path] = [prefix + entry.name, join(directory, prefix, entry.name)];
    if (entry.name === "node_modules" || path === excludedDirectory || DOCUMENTATION_FILE.test(name)) return [];
    if (entry.isDirectory())
      return /^\.(git|fde|cache|turbo)$/.test(entry.name) ? [] : listFiles(directory, excludedDirectory, `${name}/`);
    return statSync(path, { throwIfNoEntry: false })?.isFile() ? [name] : [];
  });
}

/** Reads each package at most once, so an instance is a snapshot of the installed packages. */
export class PackageIndex {
  private readonly projectDirectory: string;
  private readonly packages = new Map<string, Package>();
  private readonly closures = new Map<string, readonly Package[]>();
  private cache: Record<string, CacheEntry> | undefined;
  private isCacheModified = false;

  constructor(projectDirectory: string) {
    this.projectDirectory = realpathSync(projectDirectory);
  }

  /** Lists the installed packages that `specifiers` name and their transitive dependencies, in breadth-first order. */
  listClosure(specifiers: Iterable<string>): readonly Package[] {
    const names = deduplicate([...specifiers].map(getPackageName)).sort();
    return getOrCreate(this.closures, names.join(), () => this.readClosure(names));
  }

  private readClosure(rootNames: readonly string[]): Package[] {
    const findDirectories = (names: readonly string[], from: string): string[] =>
      names.flatMap((name) => findPackageDirectory(name, from) ?? []);
    const directories = new Set(findDirectories(rootNames, this.projectDirectory));
    const closure: Package[] = [];
    for (const directory of directories) {
      const installedPackage = getOrCreate(this.packages, directory, () => this.readPackage(directory));
      closure.push(installedPackage);
      for (const dependency of findDirectories(installedPackage.dependencyNames, directory)) {
        // The binary for one platform is pinned by the manifest of the package that depends on it.
        const { os, cpu } = readManifest(dependency);
        if (!os && !cpu) directories.add(dependency);
      }
    }
    if (this.isCacheModified) writeCacheFile(this.projectDirectory, CACHE_FILE, JSON.stringify(this.cache));
    this.isCacheModified = false;
    return closure;
  }

  private readPackage(directory: string): Package {
    const manifest = readManifest(directory);
    // What an install script builds differs between machines.
    const isBuilt =
      manifest.scripts?.install || manifest.scripts?.postinstall || existsSync(join(directory, "binding.gyp"));
    const isLinked = !directory.split(sep).includes("node_modules");
    const files = listFiles(directory, this.projectDirectory)
      .filter((file) => isLinked || !isBuilt || /\.([cm]?js|json|wasm)$/.test(file))
      .sort();
    const stats = files.map((file) => statSync(join(directory, file)));
    const statDigest = hashJson([getBuildHash(), files, stats.map(({ size, ino, ctimeMs }) => [size, ino, ctimeMs])]);
    const changedAt = stats.reduce((latest, { ctimeMs }) => Math.max(latest, Math.floor(ctimeMs)), 0);
    this.cache ??= readCacheFile<Record<string, CacheEntry>>(this.projectDirectory, CACHE_FILE) ?? {};
    const cached = this.cache[directory];
    if (cached?.statDigest === statDigest) return cached;

    const envNames = new Set<string>();
    let usesLocalTime = false;
    const declaredNames = Object.keys({
      ...manifest.dependencies,
      ...manifest.optionalDependencies,
      ...manifest.peerDependencies,
    });
    const fileDigests = files.map((file) => {
      const content = readFileSync(join(directory, file));
      const code = CODE_FILE.test(file) ? content.toString() : "";
      for (const [, name = ""] of code.matchAll(ENV_REFERENCE)) envNames.add(name);
      usesLocalTime ||= hasLocalTimeCall(code);
      // A workspace package can import what only the workspace's root declares.
      if (isLinked)
        for (const [, name = ""] of code.matchAll(IMPORT_REFERENCE)) declaredNames.push(getPackageName(name));
      return [file, computeHash(content)];
    });
    const dependencyNames = deduplicate(declaredNames)
      .filter((name) => !isBuiltin(name) || manifest.dependencies?.[name])
      .sort();
    const entry = {
      directory,
      digest: hashJson(fileDigests),
      envNames: [...envNames],
      usesLocalTime,
      dependencyNames,
      changedAt,
      statDigest,
    };
    this.cache[directory] = entry;
    this.isCacheModified = true;
    return entry;
  }
}
