"""MCP's own conformance suite, against its reference server: directly and through the gateway."""

import re

import pytest

from command_agents import with_agent
from harness import ROOT, need

NODE = ROOT / ".tools/node/bin/node"
PACKAGES = ROOT / ".tools/mcp/node_modules/@modelcontextprotocol"
EVERYTHING = str(PACKAGES / "server-everything/dist/index.js")
SUITE = f"{NODE} {PACKAGES}/conformance/dist/index.js server --url"
# The server has no option for its address, and would listen on every interface.
ON_LOOPBACK = """data:text/javascript,import http from 'http';
const listen = http.Server.prototype.listen;
http.Server.prototype.listen = function (port, then) { return listen.call(this, +port, '127.0.0.1', then) }"""


def passed(report):
    return set(re.findall(r"✓ (\S+): [1-9]\d* passed, 0 failed", report))


@pytest.mark.parametrize("transport", ["http", "stdio"])
@pytest.mark.slow("download")
def test_what_passes_directly_passes_through_the_gateway(cli, transport):
    need(
        NODE.exists() and PACKAGES.exists(), ".tools/node and .tools/mcp, as .ci/run installs them"
    )
    over_http = {"run": [str(NODE), "--import", ON_LOOPBACK, EVERYTHING, "streamableHttp"]}
    behind = {
        "http": over_http | {"mcp": {}},
        "stdio": {"run": [str(NODE), EVERYTHING], "mcp": "stdio"},
    }
    content = with_agent(
        f'{SUITE} "$MCP_URL"; echo DIRECTLY; {SUITE} "http://127.0.0.1:${{PORT_DIRECT:?}}/mcp"; true',
        agent={"resources": ["*"], "prompts": ["*"]},
        sandboxes={"agent": {"services": {"all": behind[transport], "direct": over_http}}},
    )
    ran = cli.run(content, "--isolation=none", "--allow-unisolated").passed()
    report = ran.trial_file("trajectory.json")["steps"][-1]["message"]
    through, directly = map(passed, report.split("DIRECTLY"))
    assert len(directly) == 11, report
    assert directly <= through, report
    # The suite's client offers sampling and elicitation, but no roots.
    (notice,) = (each for each in ran.result["notices"] if "withheld" in each)
    assert "`all.get-roots-list`" in notice and "trigger-sampling-request" not in notice
