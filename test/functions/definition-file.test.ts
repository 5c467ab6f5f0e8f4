import { expect, test } from "vitest";
import { readFunctionDefinitions } from "../../src/functions/definition/definition-file.ts";
import { createHome, matchInvalidFunction } from "./support.ts";

const XML = `<?xml version="1.0" encoding="UTF-8"?>
<!-- <a:FunctionGroup name="old"/> -->
<a:ExternalFunctionDefinition xmlns:a="urn:a" xmlns:b="urn:b" xmlns:xsi="urn:xsi" xsi:schemaLocation="urn:a a.xsd">
  <b:FunctionGroup name="tools" path="lib">
    <b:StreamFunction name="scale" class="math.Scale">
      <b:ReturnInformation name="川" type="integer"/>
      <b:ReturnInformation name="a&amp;b" type="NUMERIC(10, 2)"></b:ReturnInformation>
    </b:StreamFunction>
  </b:FunctionGroup>
</a:ExternalFunctionDefinition>
`;
const readXml = (xml: string | Buffer) =>
  readFunctionDefinitions(createHome({ "config/ExternalFunctionDefinition.xml": xml }));
const encodeUtf16 = () => Buffer.from(`\ufeff${XML.replace("UTF-8", "UTF-16")}`, "utf16le");
const SHIFT_JIS_XML = Buffer.from(XML.replace("UTF-8", "Shift_JIS").replace("川", "\x90\xec"), "latin1");

test.each([
  ["in UTF-8", XML],
  ["with a BOM and CRLF", `\ufeff${XML.replaceAll("\n", "\r\n")}`],
  ["in UTF-16LE", encodeUtf16()],
  ["in UTF-16BE", encodeUtf16().swap16()],
  ["in UTF-8 that declares UTF-16", XML.replace("UTF-8", "utf-16")],
  ["in Shift_JIS", SHIFT_JIS_XML],
  ["after a blank line", `\n${XML}`],
  ["without a declaration", XML.replace(/.*\n/, "")],
  ["without prefixes", XML.replace(/(<\/?)[ab]:/g, "$1").replace("xmlns:a", "xmlns")],
  ["with single quotes", XML.replaceAll('"', "'")],
  ["with a character reference", XML.replace("川", "&#x5DDD;")],
  [
    "with an entity",
    XML.replace("<!--", '<!DOCTYPE d [<!ENTITY river "川">]><!--').replace('name="川"', 'name="&river;"'),
  ],
  ["with a Windows path", XML.replace('"lib"', '".\\lib\\"')],
  ["with NOT NULL", XML.replace("integer", "INT NOT NULL")],
])("parses a file %s", async (_, xml) => {
  const fields = [
    { name: "川", type: { name: "INT" }, nullable: false },
    { name: "a&b", type: { name: "DECIMAL", size: 10, scale: 2 }, nullable: false },
  ];
  expect(await readXml(xml)).toEqual([{ name: "tools.scale", file: "lib/math/Scale", fields }]);
});

test("returns no functions for a missing or empty file", async () => {
  expect(await readFunctionDefinitions(createHome({}))).toEqual([]);
  expect(await readXml("")).toEqual([]);
  expect(await readXml("<ExternalFunctionDefinition/>")).toEqual([]);
});

const DUPLICATE_FUNCTION =
  '<b:StreamFunction name="SCALE" class="x"><b:ReturnInformation name="n" type="INT"/></b:StreamFunction>';

test.each([
  ["</b:StreamFunction>", "", /xml:9: .*StreamFunction/],
  ['<b:ReturnInformation name="川"', '<b:ReturnInfo name="川"', /xml:6: .*Did you mean ReturnInformation/],
  ["class=", "clas=", /xml:5: .*clas\. Did you mean class/],
  [' class="math.Scale"', "", /xml:5: .*needs the attribute class/],
  ['name="tools"', 'name=" "', /xml:4: .*empty name attribute/],
  ["integer", "DOUBEL", /xml:6: .*Did you mean DOUBLE/],
  ["integer", "INT NULL", /xml:6: .*cannot return NULL/],
  ["川", "_Seq", /xml:6: .*reserved/],
  ["川", "A&amp;B", /xml:7: .*already declared in line 6/],
  [
    "</b:FunctionGroup>",
    `${DUPLICATE_FUNCTION}</b:FunctionGroup>`,
    /xml:9: .*tools.SCALE is already declared in line 5/,
  ],
  [/<b:Return.*/g, "", /xml:5: .*ReturnInformation/],
  ["UTF-8", "klingon", /cannot be read as klingon/],
])("rejects a file in which %s is replaced by %s", async (original, replacement, expectedMessage) => {
  await expect(readXml(XML.replace(original, replacement).replaceAll("\n", "\r\n"))).rejects.toMatchObject(
    matchInvalidFunction(expectedMessage),
  );
});
