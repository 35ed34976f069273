// Makes the `o11y` summary of results.json from a trial's trajectory. What is unknown is null.

// The tools of each kind. A preset records its shell and file tools under our built-in names, with
// `command` and `path` as their arguments. `run`, `read`, `write` and `remove` are a plan's steps.
// `agent.NAME` is a program's own name for a tool, and decides before the built-in name.
const TOOLS = {
  file_read: ["files.read", "read"],
  file_write: ["files.write", "write", "remove"],
  file_edit: ["files.edit"],
  shell: ["terminal.run", "run"],
  web_fetch: ["agent.WebFetch", "agent.web_fetch", "agent.webfetch", "agent.web_extract"],
  web_search: ["agent.WebSearch", "agent.web_search", "agent.websearch"],
  glob: ["agent.Glob", "agent.glob"],
  grep: ["files.search"],
  list_dir: ["agent.list_directory"],
  agent_task: [
    "agent.Agent",
    "agent.Task",
    "agent.task",
    "agent.invoke_agent",
    "agent.spawn_agent",
    "agent.delegate_task",
  ],
  unknown: [],
};
const KIND_OF_TOOL = new Map(
  Object.entries(TOOLS).flatMap(([kind, tools]) => tools.map((tool) => [tool, kind])),
);

function kindOf(call) {
  const byOwnName = call.extra.own && KIND_OF_TOOL.get(`agent.${call.function_name}`);
  return byOwnName || KIND_OF_TOOL.get(call.extra.tool) || "unknown";
}

/** Whether the trajectory has all the agent's calls. A program without the relay hides its own. */
function hasAllCalls(trajectory) {
  const isScripted = ["plan", "nop"].includes(trajectory.agent.name);
  return isScripted || trajectory.steps.some((step) => step.model_name);
}

function shellCommand({ arguments: { command, background }, extra: { ok } }) {
  // The trajectory says whether a command failed, and not with which code.
  const exitCode = ok && !background ? 0 : null;
  return { command: texts(command).join(" "), exitCode, success: ok };
}

/** The texts in an argument. A model can send any JSON, and its null would count as unknown. */
function texts(argument) {
  return [argument].flat().filter((value) => typeof value === "string");
}

function webFetches({ arguments: { url, urls }, extra: { ok } }) {
  return texts(url ?? urls).map((each) => ({ url: each, success: ok }));
}

export function summarize(trajectory) {
  if (!hasAllCalls(trajectory)) return null;
  const steps = trajectory.steps.filter(
    (step) => step.source === "agent" && step.extra?.thread !== "side",
  );
  const calls = steps.flatMap((step) => step.tool_calls ?? []);
  const callsOf = (...kinds) => calls.filter((call) => kinds.includes(kindOf(call)));
  const pathsOf = (...kinds) => [
    ...new Set(callsOf(...kinds).flatMap((call) => texts(call.arguments.path))),
  ];
  return {
    totalTurns: steps.filter((step) => step.message).length,
    totalToolCalls: calls.length,
    toolCalls: Object.fromEntries(Object.keys(TOOLS).map((kind) => [kind, callsOf(kind).length])),
    filesRead: pathsOf("file_read"),
    filesModified: pathsOf("file_write", "file_edit"),
    shellCommands: callsOf("shell").map(shellCommand),
    webFetches: callsOf("web_fetch").flatMap(webFetches),
    errors: null, // a CLI reports these in its own transcript
    thinkingBlocks: null, // no grader sees the model's reasoning
  };
}
