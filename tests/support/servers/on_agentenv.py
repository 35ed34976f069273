"""A server on Scale's AgentEnv SDK that knows nothing of this runner. It gives back the parts that it was given."""

import os

from agentenv_protocol import AgentEnvEnvironment, add_data, get_data, reset_data, tool
from agentenv_protocol.agent_env_environment import create_fastmcp_app
from agentenv_protocol.types import EnvironmentCard


class Store(AgentEnvEnvironment):
    parts = ()

    @reset_data
    def reset(self):
        self.parts = []

    @add_data
    def add(self, parts):
        if getattr(parts[0], "text", "") == "poison":
            raise ValueError("that is inedible")
        self.parts = [*self.parts, *parts]

    @get_data
    def get(self):
        return list(self.parts)

    @tool("{environment_name}_add")
    def add_item(self, name: str) -> str:
        self.parts[0].data["items"].append(name)
        return "added"

    @tool(hidden_by_default=True)
    def plumbing(self) -> str:
        return "for the task"

    @tool("data/get")
    def namesake(self) -> str:
        return "not the data route"


# Not at /mcp, so only the card can lead a client there.
card = EnvironmentCard(name=os.environ["ENVIRONMENT_NAME"])
create_fastmcp_app(Store(), card=card, streamable_http_path="/tools").run("streamable-http")
