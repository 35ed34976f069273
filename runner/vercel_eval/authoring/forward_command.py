"""Runs in the sandbox as each command of `shell --live`, and forwards it to the runner."""

import json
import os
import socket
import sys


def main() -> None:
    request = {"command": sys.argv[1], "words": sys.argv[2:]}
    with socket.create_connection(("127.0.0.1", int(os.environ["VERCEL_EVAL_PORT"]))) as runner:
        runner.sendall(json.dumps(request).encode() + b"\n")
        reply = json.loads(runner.makefile("rb").readline())
    print(reply["text"])
    sys.exit(reply["code"])


if __name__ == "__main__":
    main()
