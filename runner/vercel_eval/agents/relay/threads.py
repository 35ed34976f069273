"""Tells a program's main conversation from those of its sub-agents."""

from vercel_eval.agents.relay.wire import History, Said

MAIN = ""


class Threads:
    """Each request carries its history, so what it quotes shows which reply it follows."""

    def __init__(self) -> None:
        self._by_call: dict[str, str] = {}
        self._by_answer: dict[str, str] = {}
        self._briefs: set[str] = set()  # texts that a call could have handed to a sub-agent
        self._prompts: set[str] = set()
        self._sub_agents = 0

    def begin_turn(self, prompt: str) -> None:
        self._prompts.add(prompt.strip())

    def of(self, history: History) -> str:
        """The thread of a request. A compacted history quotes nothing, and stays the main one."""
        for id in reversed(history.outcomes):
            if id in self._by_call:
                return self._by_call[id]
        if history.last_answer in self._by_answer:
            return self._by_answer[history.last_answer]
        asked = {text.strip() for text in history.user_texts} - self._prompts
        if history.has_tools and asked & self._briefs:
            self._sub_agents += 1
            return f"sub-agent {self._sub_agents}"
        return MAIN

    def note(self, thread: str, said: Said) -> None:
        if said.text:
            self._by_answer[said.text] = thread
        for call in said.calls:
            self._by_call[call.id] = thread
            self._briefs |= {each.strip() for each in call.args.values() if isinstance(each, str)}
        self._briefs.discard("")
