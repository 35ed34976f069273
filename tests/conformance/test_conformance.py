"""What every backend must do. Add a backend in targets.py; nothing here names one."""

import os

import anyio
import pytest

from targets import TARGETS, on
from vercel_eval.backends.registry import capabilities, client
from vercel_eval.errors import Fault
from vercel_eval.sandbox.link import OperationFailed, SandboxLost
from vercel_eval.sandbox.session import MAX_OUTPUT, File
from vercel_eval.text import CUT_MARK

pytestmark = [pytest.mark.anyio, on(*TARGETS, "dockerd")]

# Three children that would outlive a killed process group, each ticking into a file.
ESCAPEES = """
tick='while :; do echo x >> ticks; sleep 0.02; done'
sh -c "$tick" &
python3 -c 'import os,sys; os.setsid(); os.execvp("sh", ["sh", "-c", sys.argv[1]])' "$tick" &
( ( sh -c "$tick" & ) & )
until [ -s ticks ]; do sleep 0.01; done
"""

# A server that takes one connection on the port in its argument, and sends back its bytes reversed.
REVERSING_SERVER = """
import socket, sys
server = socket.create_server(("127.0.0.1", int(sys.argv[1])))
print("listening", flush=True)
connection, _ = server.accept()
received = connection.makefile("rb").read()
connection.sendall(received[::-1])
"""


async def sh(box, script, **options):
    return await box.run(["sh", "-c", script], **options)


async def ticking(box):
    """Return whether any of the ESCAPEES still runs."""
    grew = await sh(box, "a=$(wc -c < ticks); sleep 0.5; [ $a != $(wc -c < ticks) ]")
    return grew.exit_code == 0


async def test_commands_keep_their_streams_codes_and_arguments(open_factory):
    async with open_factory() as factory:
        box = await factory.create()
        output = await sh(box, "echo out; echo err >&2; exit 3")
        assert (output.stdout, output.stderr, output.exit_code) == ("out\n", "err\n", 3)
        for code in (124, 137):
            output = await sh(box, f"exit {code}", timeout=60)
            assert (output.exit_code, output.timed_out) == (code, False)
        assert (await sh(box, "kill -TERM $$")).exit_code == 143
        assert (await sh(box, "cat; echo end")).stdout == "end\n"
        assert (await box.run(["no-such-program"])).exit_code == 127
        awkward = "$(id) 'é' \"☃\"\n*"
        assert (await box.run(["printf", "%s", awkward])).stdout == awkward
        assert (await sh(box, 'printf %s "$X"', env={"X": awkward})).stdout == awkward
        assert (await sh(box, "pwd")).stdout.strip() == box.workspace
        assert (await sh(box, "yes | head -1")).stderr == ""


async def test_the_declared_host_settings_are_settings_of_the_backend(open_factory):
    async with open_factory() as factory:
        declared = capabilities(factory.backend.settings["name"])
        assert set(declared.host_settings) <= factory.backend.settings.keys()


async def test_a_timeout_kills_every_child(open_factory):
    async with open_factory() as factory:
        box = await factory.create()
        assert (await sh(box, f"touch ticks; {ESCAPEES} wait", timeout=1)).timed_out
        assert not await ticking(box)


async def test_children_outlive_their_command_until_their_group_is_swept(open_factory):
    async with open_factory() as factory:
        box = await factory.create()
        service = box.start(["sleep", "300"], group="service")
        assert (await sh(box, ESCAPEES, group="agent")).exit_code == 0
        assert await ticking(box)
        await box.kill_group("agent")
        assert not await ticking(box)
        await sh(box, f"{ESCAPEES} kill -9 $PPID", group="agent")
        await box.kill_group("agent")
        assert not await ticking(box)
        assert service.exit_code is None
        service.kill()
        assert (await service.wait()).exit_code == 137


async def test_output_is_capped_and_marked(open_factory):
    async with open_factory() as factory:
        box = await factory.create()
        output = await sh(box, r"printf 'start\377\376'; head -c 200000000 /dev/zero; printf end")
        assert output.truncated and output.exit_code == 0
        assert output.stdout.startswith("start\ufffd") and output.stdout.endswith("end")
        assert CUT_MARK.search(output.stdout) and len(output.stdout) < MAX_OUTPUT * 1.1


async def test_files_are_written_and_read_and_bad_paths_are_refused(open_factory):
    async with open_factory() as factory:
        box = await factory.create()
        large = os.urandom(5 * 2**20)
        await box.write(
            [
                File("a b/é.bin", large),
                File("empty"),
                File("run.sh", b"#!/bin/sh\necho hi", executable=True),
            ]
        )
        assert await box.read("a b/é.bin") == large
        assert await box.read("empty") == b""
        assert (await box.run(["./run.sh"])).stdout == "hi\n"
        assert [list(each) for each in await box.walk("a b")] == [["a b/é.bin", len(large), False]]
        await sh(box, "mkfifo fifo; ln -s /dev/zero zero")
        for path, why in [
            ("nope", "No such"),
            ("fifo", "regular"),
            ("zero", "regular"),
            ("a b", "regular"),
        ]:
            with pytest.raises(OperationFailed, match=why) as caught:
                await box.read(path)
            assert caught.value.missing == (path == "nope")
        with pytest.raises(OperationFailed, match="limit"):
            await box.read("a b/é.bin", limit=2**20)
        with pytest.raises(OperationFailed):
            await box.write([File("fifo", b"x")])


async def test_streams_and_connections_carry_bytes(open_factory):
    async with open_factory() as factory:
        box = await factory.create()
        data = os.urandom(3 * 2**20)
        cat = box.start(["cat"], raw=True)
        await cat.pipe.send(data)
        await cat.pipe.send_eof()
        assert b"".join([chunk async for chunk in cat.pipe]) == data
        (port,) = (await box.link.ask("ports", ports=[0]))["ports"]
        with pytest.raises(OperationFailed):
            await box.dial(port)
        server = box.start(["python3", "-c", REVERSING_SERVER, str(port)], raw=True)
        await server.pipe.receive()
        pipe = await box.dial(port)
        await pipe.send(data)
        await pipe.send_eof()
        assert b"".join([chunk async for chunk in pipe]) == data[::-1]


async def test_a_cancelled_wait_leaves_the_stream_sound(open_factory):
    async with open_factory() as factory:
        box = await factory.create()
        with anyio.move_on_after(0.3):
            await sh(box, "sleep 300")
        assert (await sh(box, "echo still")).stdout == "still\n"


async def test_a_new_client_can_reconnect_list_and_remove(open_factory):
    async with open_factory() as factory:
        box = await factory.create()
        await box.write([File("note", b"kept")])
        async with client(factory.backend.settings) as other:
            again = await factory.connect(box.id, other)
            assert await again.read("note") == b"kept"
            await again.link.aclose()
            assert (await sh(box, "true")).exit_code == 0
            assert [each.name for each in await other.list() if each.run == factory.run] == [box.id]
            await other.destroy(box.id)
            await other.destroy(box.id)
            await other.destroy(f"ve-{factory.run}-never")
            assert not await other.exists(box.id)
            assert not [each for each in await other.list() if each.run == factory.run]
            with pytest.raises(Fault):
                await factory.connect(box.id, other)
        with pytest.raises(SandboxLost):
            await sh(box, "sleep 60")


async def test_stop_keeps_files_and_ends_processes(open_factory):
    async with open_factory() as factory:
        box = await factory.create()
        await sh(box, ESCAPEES)
        await box.link.aclose()
        await factory.backend.stop(box.id)
        assert await factory.backend.exists(box.id)
        await factory.backend.start(box.id)
        box = await factory.connect(box.id, factory.backend)
        assert await box.read("ticks") and not await ticking(box)


async def test_a_snapshot_outlives_its_sandbox_and_its_copies_are_separate(open_factory):
    async with open_factory() as factory:
        box = await factory.create(builder=True)
        await sh(box, "echo one > note")
        await sh(box, 'mkdir "$IMAGE_PREFIX/bin"; cp "$(command -v sleep)" "$IMAGE_PREFIX/bin/nap"')
        await box.link.aclose()
        snapshot = await factory.backend.snapshot(box.id)
        await factory.backend.destroy(box.id)
        assert await factory.backend.has_snapshot(snapshot)
        first, second = (
            await factory.create(snapshot=snapshot),
            await factory.create(snapshot=snapshot),
        )
        await sh(first, "echo two > note")
        assert (await sh(second, "command -v nap >/dev/null && cat note")).stdout == "one\n"
        for each in (first, second):
            await each.link.aclose()
            await factory.backend.destroy(each.id)
        await factory.backend.delete_snapshot(snapshot)
        assert not await factory.backend.has_snapshot(snapshot)
