import stringWidth from "string-width";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { getDisplayWidth } from "../../src/cli/display-width.ts";

test("wide characters and emoji occupy two columns, and combining marks and escape codes none", () => {
  const texts = ["abc", "日本", "👩‍👩‍👧", "e\u0301", "ｱ", "\u001b[1m日a\u001b[22m"];
  assert.equal(texts.map(getDisplayWidth), [3, 4, 2, 1, 1, 3]);
});

test("the fast path agrees with string-width on every character up to U+25FF", () => {
  for (let codePoint = 0x20; codePoint <= 0x25ff; codePoint++) {
    const character = String.fromCodePoint(codePoint);
    assert.is(getDisplayWidth(character), stringWidth(character), `U+${codePoint.toString(16)}`);
  }
});

test.run();
