// Grades the workspace with the test step of @vercel/agent-eval, for agent_eval_agreement.py.
// The arguments are the npm scripts. $CHECK_FILES has the package and the EVAL.ts.

import { spawnSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";

const files = process.env.CHECK_FILES;
const step = await import(`${files}/package/dist/lib/agents/shared.js`);

function run(program, words) {
  const { status, stdout, stderr } = spawnSync(program, words, { encoding: "utf8" });
  return { exitCode: status, stdout, stderr };
}

function writeFiles(contents) {
  for (const [name, content] of Object.entries(contents)) {
    fs.mkdirSync(path.dirname(name), { recursive: true });
    fs.writeFileSync(name, content);
  }
}

const sandbox = {
  getWorkingDirectory: () => process.cwd(),
  runCommand: run,
  runShell: (script) => run("sh", ["-c", script]),
  writeFiles,
};

// The imported spec's grader has run here already.
for (const name of ["__agent_eval__", "vitest.config.ts", ".output"]) {
  fs.rmSync(name, { recursive: true, force: true });
}
writeFiles({
  "EVAL.ts": fs.readFileSync(`${files}/EVAL.ts`),
  [step.EVAL_HELPER_PATH]: fs.readFileSync(`${files}/package/dist/lib/agents/eval-helper.mjs`),
});
await step.createVitestConfig(sandbox);
await step.injectTranscriptContext(sandbox, undefined, "claude-code");
const results = await step.runValidation(sandbox, process.argv.slice(2));
console.error(JSON.stringify(results, null, 2));
console.log(Number(results.allPassed));
