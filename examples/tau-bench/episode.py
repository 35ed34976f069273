"""One tau-bench domain's tools, on the database of one conversation."""

from functools import partial

from data import load_data
from tools import ALL_TOOLS

TRANSFER = "transfer_to_human_agents"
BY_NAME = {tool.get_info()["function"]["name"]: tool for tool in ALL_TOOLS}


class Failed(Exception):
    pass


class Episode:
    def __init__(self):
        self.data = load_data()
        self.is_over = False

    def call(self, name, /, **arguments):
        """The tool's answer. One that starts with `Error` is raised, to make a failed call."""
        if self.is_over:  # the benchmark stops at a transfer, so nothing later may count
            raise Failed("Error: the customer has been transferred")
        self.is_over = name == TRANSFER
        try:
            answer = BY_NAME[name].invoke(data=self.data, **arguments)
        except Exception as error:
            answer = f"Error: {error}"
        if answer.startswith("Error"):
            raise Failed(answer)
        return answer

    def database(self):  # the spec hides it from agents
        return self.data


episode = Episode()
TOOLS = [
    {**tool.get_info()["function"], "function": partial(episode.call, name)}
    for name, tool in BY_NAME.items()
]
TOOLS.append({"name": "database", "function": episode.database})
