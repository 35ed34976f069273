"""Which request goes wrong, and how a reply is cut short."""

import asyncio
import random
import re

KINDS = {"429", "500", "503", "drop", "cut", "hang", "delay"}


class Faults:
    def __init__(self, rules=(), seed=0):
        self.rules, self.random = [dict(rule) for rule in rules], random.Random(seed)
        for rule in self.rules:
            rule["do"] = [
                str(kind) for kind in (rule["do"] if isinstance(rule["do"], list) else [rule["do"]])
            ]
            rule["match"] = re.compile(rule.get("match", ""))
            if unknown := set(rule["do"]) - KINDS:
                raise ValueError(f"unknown faults: {unknown}")

    def pick(self, line):
        """The first rule that fires, with `do` narrowed to one fault."""
        for rule in self.rules:
            if (
                rule["match"].search(line)
                and rule.get("times") != 0
                and self.random.random() < rule.get("rate", 1)
            ):
                if rule.get("times"):
                    rule["times"] -= 1
                return rule | {
                    "do": self.random.choice(rule["do"]),
                    "half": self.random.random() < 0.5,
                }
        return {"do": None}


class ReplySender:
    """The sending side of a connection. It closes after a silence, or where a fault says."""

    def __init__(self, transport, send, fault, silence):
        self.transport, self.forward, self.fault, self.silence = transport, send, fault, silence
        self.later, self.streaming = asyncio.get_running_loop().call_later, False
        self.timers = [self.later(silence, transport.close)]
        if fault["do"] == "cut" and "after" in fault:
            self.timers.append(self.later(fault["after"], transport.close))

    def release(self):
        for timer in self.timers:
            timer.cancel()

    async def cut(self, message=None):
        if message:
            await self.forward(message | {"more_body": True})
        self.transport.close()
        # Lets the server see the disconnect, so that it does not log an unfinished reply.
        await asyncio.sleep(0.01)

    async def send(self, message):
        if self.transport.is_closing():
            return await self.cut()
        self.timers[0].cancel()
        self.timers[0] = self.later(self.silence, self.transport.close)
        if self.fault["do"] != "cut":
            return await self.forward(message)
        if message["type"] == "http.response.start":
            self.streaming = (b"content-type", b"application/x-ndjson") in message["headers"]
            return await (
                self.forward(message) if self.streaming or self.fault["half"] else self.cut()
            )
        body = message["body"]
        if not self.streaming:
            return await self.cut(message | {"body": body[: len(body) // 2]})
        if "after" not in self.fault and (
            body.startswith(b'{"stream"') or not message["more_body"]
        ):
            return await self.cut(message)
        return await self.forward(message)
