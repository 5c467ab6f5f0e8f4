import { decodeText } from "../../common/charset.ts";
import { getErrorMessage } from "../../common/errors.ts";
import { createLocator } from "../../cql/cql-error.ts";

/** Namespace prefixes are removed from `tag` and from the keys of `attributes`. */
export interface XmlElement {
  readonly tag: string;
  readonly line: number;
  readonly attributes: Readonly<Record<string, string>>;
  readonly children: readonly XmlElement[];
}

/** Throws an error for `line`, or for the entire file if it is undefined. */
type RejectFile = (line: number | undefined, message: string) => never;
type ParsedNode = Record<string | symbol, unknown>;

const ATTRIBUTES_KEY = ":@";
const DECLARED_ENCODING_PATTERN = /^\s*<\?xml[^>]*\sencoding\s*=\s*["']([^"']+)/;

/** Returns the top-level elements of the document in `bytes`. */
export async function parseXml(bytes: Buffer, rejectFile: RejectFile): Promise<XmlElement[]> {
  const { XMLParser, XMLValidator } = await import("fast-xml-parser");
  const text = decodeXml(bytes, rejectFile).replace(/\r\n?/g, "\n");
  // The validator requires the declaration at offset 0, but a pasted file often starts with a blank line.
  const validation = XMLValidator.validate(text.replace(/^(\s+)(<\?xml[^>]*>)/, "$2$1"));
  if (validation !== true) rejectFile(validation.err.line, validation.err.msg);

  const getLocation = createLocator(text);
  const toElements = (nodes: ParsedNode[]): XmlElement[] =>
    nodes.flatMap((node) => {
      const tag = Object.keys(node).find((key) => key !== ATTRIBUTES_KEY) as string;
      if (tag === "#text") return [];
      const { startIndex } = node[XMLParser.getMetaDataSymbol() as symbol] as { startIndex: number };
      const attributes = (node[ATTRIBUTES_KEY] ?? {}) as XmlElement["attributes"];
      return { tag, line: getLocation(startIndex).line, attributes, children: toElements(node[tag] as ParsedNode[]) };
    });
  const parser = new XMLParser({
    preserveOrder: true,
    captureMetaData: true,
    removeNSPrefix: true,
    ignoreAttributes: false,
    attributeNamePrefix: "",
    ignoreDeclaration: true,
    ignorePiTags: true,
    // Enables numeric character references such as &#x5DDD;.
    htmlEntities: true,
  });
  try {
    return toElements(parser.parse(text));
  } catch (error) {
    rejectFile(undefined, getErrorMessage(error));
  }
}

function decodeXml(bytes: Buffer, rejectFile: RejectFile): string {
  const declared = DECLARED_ENCODING_PATTERN.exec(bytes.toString("latin1", 0, 200))?.[1] ?? "utf-8";
  // A declaration that is readable as single bytes cannot be in UTF-16, even if it says so.
  const charset = /^utf-?16/i.test(declared) ? "utf-8" : declared;
  try {
    return decodeText(bytes, "The file", `;charset=${charset}`);
  } catch {
    rejectFile(undefined, `The file cannot be read as ${charset}. Save it as UTF-8, or declare its actual encoding.`);
  }
}
