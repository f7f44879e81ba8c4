#!/usr/bin/env node
// CommonJS, since loading an ES module starts Node's thread pool, whose size cannot change afterwards.
process.env.UV_THREADPOOL_SIZE ??= String(require("node:os").availableParallelism() + 6);
require("node:module").enableCompileCache?.();
import("./fde.js");
