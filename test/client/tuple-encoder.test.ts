import * as fc from "fast-check";
import { expect, test } from "vitest";
import { encodeTuples } from "../../src/client/tuple-encoder.ts";

const encodeToText = (tuples: object[]) => new TextDecoder().decode(encodeTuples(tuples));

test("encodes JSON-compatible values exactly as JSON.stringify does", async () => {
  const text = fc.oneof(fc.string({ size: "large" }), fc.string({ unit: "binary", size: "medium" }));
  const nearPowerOfTen = fc
    .tuple(fc.nat(22), fc.integer({ min: -1, max: 1 }))
    .map(([power, step]) => 10 ** power + step);
  const scalars = [
    fc.maxSafeInteger(),
    fc.integer(),
    nearPowerOfTen,
    fc.date(),
    fc.constantFrom(undefined, -0, "\ud800"),
  ];
  const value = fc.oneof(text, fc.jsonValue({ maxDepth: 2 }), ...scalars);
  const tuple = fc.oneof(
    fc.dictionary(fc.oneof(fc.constantFrom("a", "bb", "__proto__"), text), value),
    fc.array(value),
  );
  const property = fc.property(fc.array(tuple), (tuples) => {
    expect(encodeToText(tuples)).toBe(JSON.stringify(tuples));
  });
  await fc.assert(property, { seed: 7, numRuns: 1000 });
});

test("encodes a tuple's own properties, or the result of its toJSON", () => {
  const tuples = [Object.assign(Object.create({ inherited: 1 }), { own: 2, method() {} }), { toJSON: () => [3] }];
  expect(encodeToText(tuples)).toBe('[{"own":2},[3]]');
});

test("grows the buffer for a batch of empty tuples", () => {
  const tuples = Array.from({ length: 3000 }, (_, i) => (i % 2 ? {} : []));
  expect(encodeToText(tuples)).toBe(JSON.stringify(tuples));
});

test("encodes bigint and non-finite numbers as strings, without mutating the tuples", () => {
  const tuples = [{ n: 2n ** 62n, nested: { f: NaN }, ts: new Date(0) }, [1n, -Infinity, null, 1.5]];
  const original = structuredClone(tuples);
  expect(encodeToText(tuples)).toBe(
    '[{"n":"4611686018427387904","nested":{"f":"NaN"},"ts":"1970-01-01T00:00:00.000Z"},["1","-Infinity",null,1.5]]',
  );
  expect(tuples).toEqual(original);
});
