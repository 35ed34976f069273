"""The commands that add an agent's `install` to an image, without changing what the task sees.

Everything goes below $AGENT_PREFIX, whose `bin` only the agent's program gets on its PATH.
"""

from vercel_eval.backends import debian
from vercel_eval.images.recipes import install_commands
from vercel_eval.sandbox.agent_prefix import ENTER
from vercel_eval.spec.model import Image

_WITH_RUNTIMES = 'PATH="$AGENT_PREFIX/venv/bin:$PATH:$AGENT_PREFIX/node"; cd "$AGENT_PREFIX"'

# An image without Node.js gets Debian's. All the programs that this adds are moved off the PATH.
_PRIVATE_NODE = f"""command -v npm >/dev/null || {{
  before=$(ls /usr/bin)
  {debian.install(["nodejs", "npm"])}
  added=$(ls /usr/bin | grep -vxF "$before")
  mkdir -p "$AGENT_PREFIX/node"
  for name in $added; do
    [ ! -L /usr/bin/$name ] || ln -s "$(readlink -m /usr/bin/$name)" "$AGENT_PREFIX/node/$name"
  done
  for name in $added; do
    if [ -L /usr/bin/$name ]; then rm /usr/bin/$name
    else mv /usr/bin/$name "$AGENT_PREFIX/node/"; fi
  done
}}"""

_LINK_PIP = """for program in "$AGENT_PREFIX"/venv/bin/*; do
  case ${program##*/} in python* | pip* | [Aa]ctivate*) ;; *) ln -sf "$program" bin/ ;; esac
done"""

# A script would look for `node` on the PATH, so it gets a launcher that names the right one.
_LINK_NPM = r"""for program in "$AGENT_PREFIX"/npm/bin/*; do
  [ -e "$program" ] || continue
  launcher="bin/${program##*/}"
  rm -f "$launcher"
  if head -c 100 "$program" | head -n 1 | grep -aq '^#!.*node'; then
    printf '#!/bin/sh\nexec "%s" "%s" "$@"\n' "$(command -v node)" "$program" > "$launcher"
    chmod +x "$launcher"
  else
    ln -s "$program" "$launcher"
  fi
done"""


def layer_installs(install: Image) -> list[str]:
    """The commands that come before the `run` of `install`. Each is run through `in_layer`."""
    commands = [_PRIVATE_NODE] if install.npm else []
    commands += install_commands(install, "$AGENT_PREFIX")
    if install.pip:
        commands.append(_LINK_PIP)
    if install.npm:
        commands.append(_LINK_NPM)
    return commands


def in_layer(command: str) -> str:
    """`command`, run in $AGENT_PREFIX with the agent's own runtimes at hand."""
    return f'{ENTER}; mkdir -p "$AGENT_PREFIX/bin"; {_WITH_RUNTIMES}\n{command}'
