"""A stand-in for a schema registry: the part of Confluent's REST protocol that its clients use."""

import json
import re
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import unquote, urlsplit


class StandInRegistry(ThreadingHTTPServer):
    """Set `outage` to a status, and it answers every request with that."""

    def __init__(self, credentials=None, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' * bool(tls)}://127.0.0.1:{self.server_port}"
        self.authorization = credentials and f"Basic {b64encode(credentials.encode()).decode()}"
        self.schemas, self.subjects, self.outage, self.refused = [], {}, None, 0

    def __enter__(self):
        Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def answer(self, path, serialized, posted):
        if found := re.fullmatch(r"/schemas/ids/(\d+)", path):
            known = 0 < int(found[1]) <= len(self.schemas)
            return _shown(self.schemas[int(found[1]) - 1], serialized) if known else _error(40403)
        if not (found := re.fullmatch(r"/subjects/(.+?)(/versions)?(?:/(\d+))?", path)):
            return _error(404)
        subject, versions = found[1], self.subjects.setdefault(found[1], [])
        if found[2] and posted and posted not in versions:
            versions.append(posted)
            self.schemas += [posted] * (posted not in self.schemas)
        if (schema := posted or versions[int(found[3]) - 1]) not in versions:
            return _error(40401)
        place = {
            "subject": subject,
            "version": versions.index(schema) + 1,
            "id": self.schemas.index(schema) + 1,
        }
        return _shown(schema, serialized) | place


def _shown(schema, serialized):
    """A real one gives Protobuf as .proto text, unless it is asked for descriptors."""
    as_text = schema.get("schemaType") == "PROTOBUF" and not serialized
    return schema | {"schema": 'syntax = "proto3";'} if as_text else schema


def _error(code):
    return {"error_code": code, "message": "No"}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        registry, url = self.server, urlsplit(self.path)
        posted = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        if registry.outage or self.headers.get("Authorization") != registry.authorization:
            registry.refused += 1
            answer = _error(registry.outage or 401)
        else:
            answer = registry.answer(unquote(url.path), "format=serialized" in url.query, posted)
        body = json.dumps(answer).encode()
        self.send_response(int(str(answer.get("error_code", 200))[:3]))
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *_):
        pass
