"""Converts `[environment]` and the Compose file to images, sandboxes and servers."""

from dataclasses import dataclass

from vercel_eval.importers.harbor import compose
from vercel_eval.importers.harbor.compose import ContainerImage
from vercel_eval.importers.harbor.environment import sandbox_for
from vercel_eval.importers.harbor.image_settings import of_dockerfile
from vercel_eval.importers.harbor.servers import Servers, convert_servers
from vercel_eval.importers.harbor.sidecars import read_sidecars, sandbox_of
from vercel_eval.importers.harbor.state import Conversion, SpecPart, account, present, text_below
from vercel_eval.importers.harbor.table import Table

_IDLE = ("sh", "-c", "sleep infinity")  # the command that Harbor gives the agent's container
# In the background, because the end of a service would fail the trial.
_DETACHED = ("sh", "-c", '"$@" & sleep 1', "sh")


@dataclass
class World:
    images: dict[str, SpecPart]
    sandboxes: dict[str, SpecPart]
    servers: Servers
    main_image: ContainerImage
    user: str  # of the agent's container
    hosts: dict[str, str]  # the sandbox of each Compose service


def convert_world(draft: Conversion, environment: Table, compose_file: Table) -> World:
    services = compose_file.table("services")
    main = services.table("main")
    image = _main_image(draft, environment, main)
    agent = sandbox_for(draft, environment, "agent", image)
    if main.text("working_dir") and not environment.text("workdir"):
        agent["workdir"] = main.text("working_dir")
    env = compose.env_of(draft, main) | agent.pop("env", {})
    if environment.text("skills_dir"):
        env["SKILLS_DIR"] = environment.text("skills_dir")
    user = account(main.get("user", str, int) or image.settings.user)

    has_sidecars = bool(services.data.keys() - {"main"})
    main_text = f"{env}\n{text_below([draft.task], '**/*')}" if has_sidecars else ""
    sidecars = read_sidecars(draft, services, main_text)
    servers = convert_servers(draft, environment, sidecars)
    agent |= present(
        reach=[route for sidecar in sidecars for route in sidecar.routes()],
        env=env,
        services=servers.over_stdio | _entrypoint(draft, main, image, user),
    )
    world = World({"agent": image.spec}, {"agent": agent}, servers, image, user, {"main": "agent"})
    for sidecar in sidecars:
        world.images[sidecar.name] = sidecar.image
        world.sandboxes[sidecar.name] = sandbox_of(draft, sidecar, sidecars, agent["network"])
        world.hosts[sidecar.host] = sidecar.name
    return world


def _main_image(draft: Conversion, environment: Table, main: Table) -> ContainerImage:
    reference = environment.text("docker_image")
    if not reference:
        return compose.image_of(draft, main)
    image = compose.prebuilt(reference)
    dockerfile = draft.task / "environment" / "Dockerfile"
    if image.settings.unknown_base and dockerfile.is_file():  # the image was built from it
        return ContainerImage(image.spec, of_dockerfile(dockerfile))
    return image


def _entrypoint(
    draft: Conversion, main: Table, image: ContainerImage, user: str
) -> dict[str, SpecPart]:
    """Return the service that runs what the agent's container would start with, if anything."""
    entrypoint = compose.words_of(draft, main, "entrypoint", image.settings.entrypoint)
    words = entrypoint + compose.words_of(draft, main, "command", _IDLE)
    if words == list(_IDLE):
        return {}
    ready = compose.readiness_of(draft, main)
    return {"entrypoint": present(run=[*_DETACHED, *words], user=user, ready=ready)}
