import fs from "node:fs";
import * as assert from "uvu/assert";

const OPEN_DELAY_MS = 100;

/**
 * Runs `callback` with `fs.open` delayed, as a busy thread pool would delay it for a write stream. Returns the
 * callback's result once every delayed open has completed, so that a file created late is visible to the caller.
 */
export async function withDelayedOpen(callback) {
  const originalOpen = fs.open;
  const pendingOpens = [];
  fs.open = (path, flags, mode, onOpen) => {
    const pendingOpen = new Promise((resolve) => {
      setTimeout(originalOpen, OPEN_DELAY_MS, path, flags, mode, (error, descriptor) => {
        onOpen(error, descriptor);
        resolve();
      });
    });
    pendingOpens.push(pendingOpen);
  };
  try {
    const result = await callback();
    // A stream calls fs.open on the tick after its construction.
    await new Promise(setImmediate);
    assert.ok(pendingOpens.length > 0, "expected a call of fs.open");
    await Promise.all(pendingOpens);
    return result;
  } finally {
    fs.open = originalOpen;
  }
}
