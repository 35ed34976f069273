"""The fields that form 1 stores for each part of a spec, with the defaults that form 2 leaves out.

Stored runs depend on these tables, so they never change, not even when a default in the loader
does. A new field does not belong here: give it a default in the model instead.
"""

from vercel_eval.json_types import JsonObject
from vercel_eval.spec import model

ALWAYS = object()  # in place of a default: the field is stored whatever its value

FIELDS: dict[type, JsonObject] = {
    model.Spec: {
        "name": ALWAYS,
        "description": "",
        "vars": {},
        "cases": ALWAYS,
        "trials": 1,
        "secrets": [],
        "images": {},
        "sandboxes": ALWAYS,
        "seed": [],
        "state": {},
        "prompt": ALWAYS,
        "agent": ALWAYS,
        "pass_at": 1.0,
        "checks": ALWAYS,
        "verify": [],
        "artifacts": [],
        "timeouts": {},
    },
    model.Case: {"id": ALWAYS, "vars": {}, "plan": None},
    model.Step: {
        "kind": ALWAYS,
        "target": ALWAYS,
        "sandbox": "",
        "args": {},
        "env": {},
        "content": None,
        "background": False,
        "timeout": None,
        "save": None,
        "may_fail": False,
    },
    model.Size: {"cpu": None, "memory": None, "disk": None},
    model.Image: {
        "name": ALWAYS,
        "base": "linux",
        "apt": [],
        "pip": [],
        "npm": [],
        "copy": {},
        "run": [],
        "builder": {},
        "dockerfile": None,
        "context": None,
    },
    model.Service: {
        "name": ALWAYS,
        "run": ALWAYS,
        "env": {},
        "port": None,
        "user": None,
        "ready": None,
        "after": [],
        "mcp": None,
        "protocol": None,
        "timeout": 60.0,
    },
    model.SandboxSpec: {
        "name": ALWAYS,
        "image": None,
        "size": {},
        "network": "none",
        "env": {},
        "services": {},
        "tags": {},
        "broker": {},
        "persist": None,
        "reset": [],
    },
    model.State: {"name": ALWAYS, "step": ALWAYS, "format": "json", "default": None},
    model.Program: {"run": ALWAYS, "env": {}},
    model.Model: {
        "id": ALWAYS,
        "base_url": None,
        "max_steps": 50,
        "max_tokens": None,
        "max_cost": None,
        "max_output_tokens": None,
        "temperature": None,
    },
    model.User: {"say": [], "model": None, "prompt": "", "max_turns": ALWAYS},
    model.AgentSpec: {
        "sandbox": ALWAYS,
        "tools": ["*"],
        "timeout": 600.0,
        "keep_processes": False,
        "plan": None,
        "command": None,
        "model": None,
        "system": "",
        "a2a": None,
        "custom": None,
        "user": None,
    },
    model.Check: {"name": ALWAYS, "weight": 1.0},
}

# By kind of check. An option that is not listed is stored only where a spec gives it.
CHECK_OPTIONS: dict[str, JsonObject] = {
    "response": {"turn": "last"},
    "state": {"path": "$"},
    "calls": {"includes": [], "excludes": [], "ordered": False, "at_most": None},
    "command": {"env": {}, "timeout": 120.0, "files": {}, "take": {}, "score": None},
    "judge": {"sees": "response", "timeout": 300.0},
    "custom": {"with": {}},
}
