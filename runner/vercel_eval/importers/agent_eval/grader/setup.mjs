// Vitest loads this before the tests, and it stands in for `@vercel/agent-eval/eval`.
// It reports each use of something that is not carried over, so that the trial is an error.

import fs from "node:fs";
import { expect } from "vitest";

/** A function that logs its use before it throws, since a test could catch the exception. */
function unsupported(what) {
  return () => {
    const message = `the tests use ${what}`;
    fs.writeFileSync(process.env.UNSUPPORTED_LOG, message);
    throw new Error(message);
  };
}

function missing(name) {
  return unsupported(`\`${name}\`, which an imported eval does not have`);
}

export const environment = {};
export const transcript = {};
export const transcriptPath = missing("transcriptPath");

const MATCHERS = ["toSatisfyCriterion", "toScoreAtLeast", "toContainText"];
expect.extend(Object.fromEntries(MATCHERS.map((name) => [name, missing(name)])));

/** A reviver for results.json, where null stands for a value that the trajectory does not have. */
function reportUnknownValues(_, value) {
  for (const [key, each] of value && typeof value === "object" ? Object.entries(value) : []) {
    if (each === null) {
      const get = unsupported(`\`${key}\` of results.json, which is not known in this trial`);
      Object.defineProperty(value, key, { get, enumerable: false });
    }
  }
  return value;
}

const resultsText = fs.readFileSync(new URL("results.json", import.meta.url), "utf8");
const parse = JSON.parse;
export const results = parse(resultsText, reportUnknownValues);

// Tests read results.json themselves, and a plain null would let a test pass or fail by accident.
JSON.parse = (text, reviver) =>
  parse(text, String(text) === resultsText ? reportUnknownValues : reviver);
