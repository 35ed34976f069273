"""A spec after loading: every default filled in and every reference known to be good.

Each key of a spec is declared once, as a field of one of these classes. `spec.keys.key` shows how.
"""

from vercel_eval.spec.model.acceptances import Acceptance
from vercel_eval.spec.model.agents import BUILT_IN_AGENTS, AgentSpec, NamedAgent, User
from vercel_eval.spec.model.checks import SKIPPED, Check
from vercel_eval.spec.model.images import Image, Size
from vercel_eval.spec.model.models import Model
from vercel_eval.spec.model.programs import Program, ToolRule
from vercel_eval.spec.model.sandboxes import Route, SandboxSpec
from vercel_eval.spec.model.services import RemoteServer, Service
from vercel_eval.spec.model.solutions import Solution
from vercel_eval.spec.model.spec import Case, Reference, Spec
from vercel_eval.spec.model.steps import Content, Plan, State, Step
from vercel_eval.spec.model.task import PHASES, ArtifactPath, ChosenUser, Task
from vercel_eval.spec.model.triggers import Trigger
from vercel_eval.spec.tool_patterns import BUILT_IN_TOOLS, OWN_TOOLS

__all__ = [
    "BUILT_IN_AGENTS", "BUILT_IN_TOOLS", "OWN_TOOLS", "PHASES", "SKIPPED", "Acceptance",
    "AgentSpec", "ArtifactPath", "Case", "Check", "ChosenUser", "Content", "Image", "Model",
    "NamedAgent", "Plan", "Program", "Reference", "RemoteServer", "Route", "SandboxSpec",
    "Service", "Size", "Solution", "Spec", "State", "Step", "Task", "ToolRule", "Trigger",
    "User",
]  # fmt: skip
