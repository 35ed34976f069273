// Grades an imported eval in the agent's workspace: its hidden tests, and then its npm scripts.
// Usage: node grade.mjs [--test=EVAL.ts] [--script=NAME]...

import { spawnSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { parseArgs } from "node:util";

import { summarize } from "./summary.mjs";

const CANNOT_GRADE = 3; // the check's `error_exit_code`
const TEST_TIMEOUT = 15 * 60 * 1000;

const HERE = import.meta.dirname;
const REPORT = path.join(HERE, "report.json");
const UNSUPPORTED_LOG = path.join(HERE, "unsupported.txt");
const VITEST = path.resolve("node_modules/vitest");
const CONTEXT = path.resolve("__agent_eval__");

function remove(target) {
  fs.rmSync(target, { recursive: true, force: true });
}

/** Write a new file, so that a link or a folder that the agent left at its path has no effect. */
function replace(target, content) {
  remove(target);
  fs.mkdirSync(path.dirname(target), { recursive: true });
  fs.writeFileSync(target, content);
}

/** Run a program with all its output on stdout, and tell whether it exited with 0. */
function succeeds(program, words, env = {}) {
  const options = { stdio: ["ignore", 1, 1], env: { ...process.env, NO_COLOR: "1", ...env } };
  return spawnSync(program, words, options).status === 0;
}

function restoreHeldBackFiles() {
  const folder = path.join(HERE, "held-back");
  for (const name of fs.readdirSync(folder, { recursive: true })) {
    const source = path.join(folder, name);
    if (fs.statSync(source).isFile()) replace(name, fs.readFileSync(source));
  }
}

function writeContext(results) {
  remove(CONTEXT);
  replace(path.join(CONTEXT, "results.json"), JSON.stringify(results, null, 2));
  replace(path.join(CONTEXT, "setup.mjs"), fs.readFileSync(path.join(HERE, "setup.mjs")));
  // A test that imports results.json gets this module in its place.
  const module = `import { results } from "./setup.mjs";
export default results;
export const o11y = results.o11y;
`;
  replace(path.join(CONTEXT, "results.mjs"), module);
}

function writeVitestConfig(testFile) {
  // Vitest 3 prefers these files to the config that it is given.
  fs.globSync("vitest.{workspace,projects}.*").forEach(remove);
  const setup = path.join(CONTEXT, "setup.mjs");
  const test = {
    include: [testFile],
    globals: false,
    testTimeout: TEST_TIMEOUT,
    hookTimeout: TEST_TIMEOUT,
    setupFiles: [setup],
  };
  const results = path.join(CONTEXT, "results.mjs");
  // Without `postcss`, Vite would run the project's PostCSS config before it reads the tests.
  const config = `export default {
  test: ${JSON.stringify(test)},
  css: { postcss: {} },
  resolve: {
    alias: [
      { find: "@vercel/agent-eval/eval", replacement: ${JSON.stringify(setup)} },
      { find: /^.*__agent_eval__\\/results\\.json$/, replacement: ${JSON.stringify(results)} },
    ],
  },
};
`;
  replace("vitest.config.ts", config);
}

/** Link the image's own Vitest into a project that has none, which needs no network. */
function ensureVitest() {
  if (fs.existsSync(path.join(VITEST, "package.json"))) return;
  const found = spawnSync("sh", ["-c", "command -v vitest"], { encoding: "utf8" }).stdout.trim();
  remove(VITEST);
  fs.mkdirSync(path.dirname(VITEST), { recursive: true });
  fs.symlinkSync(path.dirname(fs.realpathSync(found)), VITEST);
}

function testsPass(testFile) {
  const trajectory = JSON.parse(fs.readFileSync(process.env.TRAJECTORY_FILE, "utf8"));
  restoreHeldBackFiles();
  writeContext({ o11y: summarize(trajectory) });
  writeVitestConfig(testFile);
  ensureVitest();
  // `npx` would obey the project's .npmrc, which can replace the shell that starts Vitest.
  const words = [path.join(VITEST, "vitest.mjs"), "run", testFile, "--config=vitest.config.ts"];
  const reporters = ["--reporter=default", "--reporter=json", `--outputFile.json=${REPORT}`];
  const PATH = [path.resolve("node_modules/.bin"), process.env.PATH].join(path.delimiter);
  const exitedWell = succeeds(process.execPath, [...words, ...reporters], { PATH, UNSUPPORTED_LOG });
  // A program that exits with 0 before the tests have run leaves no report.
  return exitedWell && fs.existsSync(REPORT) && JSON.parse(fs.readFileSync(REPORT)).success;
}

function exit(code, message) {
  console.error(message);
  process.exit(code);
}

const options = { test: { type: "string" }, script: { type: "string", multiple: true } };
const { test, script: scripts = [] } = parseArgs({ options }).values;
const failedTests = test && !testsPass(test) ? [test] : [];
// Read before the scripts run, since they are the agent's code and could write the log.
const unsupported = fs.existsSync(UNSUPPORTED_LOG) && fs.readFileSync(UNSUPPORTED_LOG, "utf8");
const failedScripts = scripts
  .filter((script) => !succeeds("npm", ["run", script]))
  .map((script) => `npm run ${script}`);
// A failed script fails the trial, whatever the tests would have found.
if (unsupported && !failedScripts.length) exit(CANNOT_GRADE, unsupported);
const failed = [...(unsupported ? [] : failedTests), ...failedScripts];
if (failed.length) exit(1, `${failed.join(" and ")} failed`);
