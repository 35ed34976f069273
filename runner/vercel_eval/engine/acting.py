"""The run phase: the agent does the task."""

from contextlib import closing
from dataclasses import replace
from functools import partial

import anyio

from vercel_eval.agents.protocol import Assignment, Stopped
from vercel_eval.agents.registry import find_agent
from vercel_eval.agents.user import next_message
from vercel_eval.engine.context import Trial
from vercel_eval.errors import first_cause
from vercel_eval.gateway.built_in import built_in_servers
from vercel_eval.gateway.tools import Gateway


async def run(trial: Trial) -> None:
    spec, prompt = trial.spec.agent.played_by(trial.job.agent), trial.prompt or ""
    spec = replace(spec, plan=trial.spec.plan_of(trial.job.case))
    trial.doing = spec.at
    sandbox = trial.sandboxes[spec.sandbox]
    gateway = Gateway(trial.servers | built_in_servers(spec.built_in_tools, sandbox), spec.tools, trial.transcript)
    agent = find_agent(trial.job.agent)
    trial.transcript.say("user", prompt)
    with closing(trial.run.folder.log(trial.path("logs/agent.log"))) as log, anyio.move_on_after(spec.timeout) as limit:
        try:
            ports = trial.deployed[spec.sandbox].ports
            user = partial(next_message, spec.user, trial.scope, trial.transcript)
            await agent(
                Assignment(spec, prompt, trial.scope, sandbox, gateway, trial.transcript, log, ports, limit, user)
            )
        except Exception as error:
            if not isinstance(cause := first_cause(error), Stopped):
                raise
            trial.result.agent_ended = str(cause)
    if limit.cancelled_caught:
        trial.result.agent_ended = f"the agent was stopped at its limit of {spec.timeout:g}s"
    if not spec.keep_processes:
        await sandbox.sweep("agent")
    for each in trial.sandboxes.values():
        each.link.check()
    trial.store_instance()
    trial.store_trajectory()
