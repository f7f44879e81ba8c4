import { gzipSync } from "node:zlib";
import { zipSync } from "fflate";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { createFile, readFiles } from "./support.js";

const toBytes = (text) => Buffer.from(text, "latin1");

test("an unsupported format is named, whatever the file's extension", async () => {
  const tar = toBytes(`${"a.csv".padEnd(257, "\0")}ustar\u000000`);
  const cases = [
    ["an ORC file", toBytes("ORC\n\u0006\u0008")],
    ["(xls)", toBytes("\xd0\xcf\x11\xe0\xa1\xb1")],
    ["(ods)", zipSync({ mimetype: toBytes("x"), "content.xml": toBytes("<a/>") })],
    ["a PDF document", "%PDF-1.7\n"],
    ["a 7z archive", toBytes("7z\xbc\xaf\x27\x1c")],
    ["an xz file", toBytes("\xfd7zXZ\0")],
    ["a bzip2 file", "BZh91AY&SY"],
    ["a tar archive", tar],
    ["a tar archive", gzipSync(tar)],
    ["a SQLite database", "SQLite format 3\0"],
    ["an Arrow", "ARROW1\0\0"],
    ["an XML document", '<?xml version="1.0"?>\n<rows/>'],
    ["an XML document", "<rows>\n<row><id>1</id></row></rows>"],
    ["an HTML page", "\n<!DOCTYPE html><html>"],
  ];
  for (const [description, bytes] of cases)
    assert.match((await readFiles(createFile(bytes, "a.csv"), { id: "INTEGER" })).problem, description);
});

test("a header that starts like a signature is still text", async () => {
  for (const name of ["ORCID", "PARENT", "BZh9", "ARROW1", "<TICKER>", "<table>", "Obj"])
    assert.equal((await readFiles(`${name},id\nx,1\n`, { id: "INTEGER" })).rows, [["1"]], name);
});

test("a byte-order mark decides the encoding, whichever is declared", async () => {
  for (const text of ["\uFEFFname\nCafé €\n", '\uFEFF{"name":"Café €"}\n']) {
    const utf16 = Buffer.from(text, "utf16le");
    const files = [Buffer.from(text), utf16, Buffer.from(utf16).swap16(), gzipSync(utf16)];
    for (const encoding of [undefined, "windows-1252", "utf-16be"]) {
      const { rows } = await readFiles(files, { name: "VARCHAR" }, { encoding });
      assert.equal(rows.flat(), Array(files.length).fill("Café €"));
    }
  }
});

test.run();
