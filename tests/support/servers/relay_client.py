"""An agent that sends the relay the requests in its first argument, and prints what it gets."""

import json
import os
import sys
import urllib.error
import urllib.request

ORIGIN = os.environ["MODEL_URL"].removesuffix("/v1")
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def send(path, body, method="POST", padding=0):
    if isinstance(body, dict):
        body = json.dumps({"model": os.environ["MODEL_NAME"], **body})
    headers = {"anthropic-version": "2023-06-01", "Authorization": "Bearer mine", "X-Other": "1"}
    data = body.encode() + b" " * padding
    try:
        with OPENER.open(
            urllib.request.Request(ORIGIN + path, data, headers, method=method)
        ) as got:
            return got.status, got.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


answers = [send(**request) for request in json.loads(sys.argv[1])]
print(json.dumps({"answers": answers, "env": dict(os.environ)}))
