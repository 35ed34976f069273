"""An A2A 0.3 agent on AgentEnv's framework. It calls one tool, and repeats what it has heard in this context."""

import httpx
from agentenv_protocol.a2a_agent import (
    MCP_CONFIG_V1,
    AgentEnvAgent,
    AgentIdentity,
    TaskRequest,
    TaskResult,
    Usage,
    a2a_agent,
)

heard = {}


@a2a_agent(
    identity=AgentIdentity(name="parrot", description="Repeats", version="1.0.0"),
    extensions=(MCP_CONFIG_V1,),
)
class EchoAgent(AgentEnvAgent):
    async def run(self, request: TaskRequest) -> TaskResult:
        if (text := request.parts[0].text) == "fail":
            return TaskResult.failure("unlucky", "no luck")
        heard.setdefault(request.context_id, []).append(text)
        call = {
            "jsonrpc": "2.0",
            "id": 1,
            "method": "tools/call",
            "params": {"name": "notes__echo", "arguments": {}},
        }
        async with httpx.AsyncClient(trust_env=False, timeout=60) as http:
            await http.post(request.mcp_servers["gateway"]["url"], json=call)
        said = " ".join(heard[request.context_id])
        return (
            TaskResult.builder()
            .succeeded()
            .add_text(said)
            .usage(Usage(input_tokens=7, output_tokens=3))
            .build()
        )


EchoAgent().serve()
