import { zipSync } from "fflate";

const SCHEMAS = "http://schemas.openxmlformats.org";
const [MAIN, OFFICE] = [`${SCHEMAS}/spreadsheetml/2006/main`, `${SCHEMAS}/officeDocument/2006/relationships`];

/**
 * Builds an xlsx workbook as Excel writes one. A cell is text, null, or the attributes and content of its element.
 * `merges` and the attributes in `table` apply to the first sheet.
 */
export function createWorkbook(sheets, { formats = [], properties = "", merges = [], table } = {}) {
  const strings = [];
  const formatCell = (value, column, rowNumber) => {
    if (value === null) return "";
    const [attributes, content] = typeof value === "string" ? ['t="s"', `<v>${strings.push(value) - 1}</v>`] : value;
    return `<c r="${String.fromCharCode(65 + column)}${rowNumber}" ${attributes}>${content}</c>`;
  };
  const formatRow = (cells, index) =>
    `<row r="${index + 1}">${cells.map((value, columnIndex) => formatCell(value, columnIndex, index + 1)).join("")}</row>`;
  const names = Object.keys(sheets);
  const joinMapped = (items, formatItem) => items.map(formatItem).join("");
  const formatRelationship = (id, type, target) =>
    `<Relationship Id="${id}" Type="${OFFICE}/${type}" Target="${target}"/>`;
  const trailer = `<mergeCells>${joinMapped(merges, (range) => `<mergeCell ref="${range}"/>`)}</mergeCells>
    ${table ? `<tableParts xmlns:r="${OFFICE}"><tablePart r:id="t"/></tableParts>` : ""}`;
  const parts = {
    ...(table && {
      "xl/worksheets/_rels/sheet0.xml.rels": `<Relationships>${formatRelationship("t", "table", "../tables/table1.xml")}</Relationships>`,
      "xl/tables/table1.xml": `<table xmlns="${MAIN}" ${table}><autoFilter ref="A1:A2"/></table>`,
    }),
    ...Object.fromEntries(
      names.map((name, index) => [
        `xl/worksheets/sheet${index}.xml`,
        `<worksheet xmlns="${MAIN}"><sheetData>${joinMapped(sheets[name], formatRow)}</sheetData>${index === 0 ? trailer : ""}</worksheet>`,
      ]),
    ),
    "xl/workbook.xml": `<workbook xmlns="${MAIN}" xmlns:r="${OFFICE}"><workbookPr ${properties}/><sheets>
      ${joinMapped(names, (name, index) => `<sheet name="${name}" sheetId="${index + 1}" r:id="s${index}"/>`)}</sheets></workbook>`,
    "xl/_rels/workbook.xml.rels": `<Relationships xmlns="${SCHEMAS}/package/2006/relationships">
      ${joinMapped(names, (_, index) => formatRelationship(`s${index}`, "worksheet", `worksheets/sheet${index}.xml`))}
      ${formatRelationship("a", "styles", "styles.xml")}${formatRelationship("b", "sharedStrings", "/xl/sharedStrings.xml")}</Relationships>`,
    "xl/styles.xml": `<styleSheet xmlns="${MAIN}">
      <numFmts>${joinMapped(formats, (code, index) => `<numFmt numFmtId="${164 + index}" formatCode='${code}'/>`)}</numFmts>
      <cellXfs><xf numFmtId="0"/><xf numFmtId="14"/>${joinMapped(formats, (_, index) => `<xf numFmtId="${164 + index}"/>`)}</cellXfs>
      </styleSheet>`,
    "xl/sharedStrings.xml": `<sst xmlns="${MAIN}">${joinMapped(strings, (text) => `<si><t>${text.replaceAll("&", "&amp;").replaceAll("<", "&lt;")}</t></si>`)}</sst>`,
  };
  return zipSync(Object.fromEntries(Object.entries(parts).map(([name, xml]) => [name, Buffer.from(xml)])));
}
