"""A to-do app that keeps its tasks in PostgreSQL."""

import os
import subprocess
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def query(statement: str, title: str = "") -> bytes:
    psql = ["psql", "-XAt", "-p", os.environ["PORT_DB"], "-v", "ON_ERROR_STOP=1"]
    return subprocess.check_output([*psql, "-v", f"title={title}"], input=statement.encode())


class Tasks(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.answer(HTTPStatus.OK, query("SELECT json_agg(title) FROM tasks"))

    def do_POST(self) -> None:
        title = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.answer(HTTPStatus.CREATED, query("INSERT INTO tasks VALUES (:'title')", title))

    def answer(self, status: HTTPStatus, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Tasks).serve_forever()
