"""An A2A 1.x agent that does as it is told. Its card is at the path given, and claims TLS that it lacks."""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

import httpx
import uvicorn
from a2a.helpers import new_data_part, new_task_from_user_message, new_text_message, new_text_part
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface
from starlette.applications import Starlette

CALLS = json.loads(os.environ.get("CALLS", '[["notes__echo", {}]]'))
heard = {}


class ScriptedAgent(AgentExecutor):
    async def execute(self, context, queue):
        text = context.get_user_input()
        heard.setdefault(context.context_id, []).append(text)
        if text == "chat":
            return await queue.enqueue_event(
                new_text_message("hello", context_id=context.context_id)
            )
        if not context.current_task:
            await queue.enqueue_event(new_task_from_user_message(context.message))
        task = TaskUpdater(queue, context.task_id, context.context_id)
        await task.start_work()
        if text == "fail":
            return await task.failed(task.new_agent_message([new_text_part("no luck")]))
        if text == "flood":
            return await task.complete(task.new_agent_message([new_text_part("x" * 2**24)]))
        if text == "die":
            os._exit(1)
        if text == "ask":
            await task.add_artifact([new_text_part(each) for each in ("draft ", "1", "0", "0")])
            await task.add_artifact([new_text_part("which?")])
            return await task.requires_input(task.new_agent_message([new_text_part("which?")]))
        if text.startswith("sleep"):
            subprocess.Popen(text.split(), start_new_session=True)
            await asyncio.sleep(3600)
        async with httpx.AsyncClient(trust_env=False, timeout=60) as http:
            for name, arguments in CALLS:
                params = {"name": name, "arguments": arguments}
                call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
                await http.post(context.message.metadata["mcp_url"], json=call)
        usage = new_data_part({"usage": {"input_tokens": 7, "output_tokens": 3}})
        await task.add_artifact([new_text_part(" ".join(heard[context.context_id])), usage])
        return await task.complete()

    async def cancel(self, context, queue):
        Path("cancelled").touch()
        await TaskUpdater(queue, context.task_id, context.context_id).cancel()


port = int(os.environ["A2A_PORT"])
interface = AgentInterface(
    url=f"https://localhost:{port}/rpc", protocol_binding="JSONRPC", protocol_version="1.0"
)
card = AgentCard(
    name="obedient", version="1", capabilities=AgentCapabilities(), supported_interfaces=[interface]
)
handler = DefaultRequestHandler(
    agent_executor=ScriptedAgent(), task_store=InMemoryTaskStore(), agent_card=card
)
routes = [
    *create_agent_card_routes(card, card_url=sys.argv[1]),
    *create_jsonrpc_routes(handler, "/rpc"),
]
uvicorn.run(Starlette(routes=routes), port=port, log_level="warning")
