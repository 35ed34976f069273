"""What a model must say to make each real coding program act."""

import json
import os
import re
from dataclasses import dataclass, field

from harness import ROOT
from providers import KEY, Providers, Say

CLAUDE, GPT, GEMINI = "anthropic:claude-sonnet-5-6", "openai:gpt-6.2-sol", "google:gemini-3.8-flash"
SUBMIT = ("bash", {"command": "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"})
_RESULT = re.compile(r'"(tool_result|\w+_call_output|functionResponse)"|"role": "tool"')


@dataclass
class ProgramScript:
    """Makes the replies with which a model has one program run a command, or answer."""

    model: str
    shell: str  # the program's name for its shell tool
    argument: str = "command"
    required: dict = field(default_factory=dict)  # the shell tool's other arguments
    gateway: str | None = None  # the program's prefix for the gateway's tools, if it takes them

    def runs(self, command, **options):
        return Say(calls=[(self.shell, {self.argument: command, **self.required, **options})])

    def answers(self, text):
        return Say(text, calls=[SUBMIT] if self.gateway is None else [])


PLAYERS = {
    "claude-code": ProgramScript(CLAUDE, "Bash", gateway="mcp__gateway__"),
    "codex": ProgramScript(GPT, "exec_command", "cmd", gateway="mcp__gateway."),
    "gemini-cli": ProgramScript(GEMINI, "run_shell_command", gateway="mcp_gateway_"),
    "hermes": ProgramScript(GPT, "terminal", gateway="mcp__gateway__"),
    "opencode": ProgramScript(GPT, "bash", required={"description": "Run it"}, gateway="gateway_"),
    "mini-swe-agent": ProgramScript(GPT, "bash"),
    "model": ProgramScript(GPT, "terminal__run", gateway=""),
}
PRESETS = [name for name in PLAYERS if name != "model"]


def providers_for_presets(cli):
    providers = Providers(cli)
    cli.env |= dict.fromkeys(["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"], KEY)
    # With the Node.js that CI installs, no preset needs to download its own.
    cli.env["PATH"] = f"{ROOT}/.tools/node/bin:{os.environ['PATH']}"
    return providers


def in_order(*replies):
    """A script that many trials can share: each gets the reply that follows its last result."""
    return lambda request: replies[len(_RESULT.findall(json.dumps(request.body)))]


def agent(providers, name, *replies, id=None, **options):
    """A named agent: the preset `name`, whose model gives `replies`."""
    model = providers.model(name, *replies, id=id or PLAYERS[name].model, **options)
    return {"model": model} | ({} if name == "model" else {"use": name})
