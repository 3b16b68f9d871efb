"""As much of the Schema Registry's REST API as serializers and the worker use, on loopback."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

SCHEMAS = Path(__file__).resolve().parents[2] / "schemas"
HANG_UP = 0


def client_of(url):
    """Apicurio may leave a request for a path that it lacks unanswered. With a timeout, the client asks again."""
    return SchemaRegistryClient({"url": url, "timeout": 20})


def serializer(url, schema):
    """confluent-kafka's own, for a file in schemas/ or for an Avro schema."""
    kind = JSONSerializer if str(schema).endswith(".json") else AvroSerializer
    text = (SCHEMAS / schema).read_text() if isinstance(schema, str) else json.dumps(schema)
    serialize = kind(schema_str=text, schema_registry_client=client_of(url))
    topic = schema if isinstance(schema, str) else "events"  # A real registry wants one kind of record in a subject.
    return lambda event: serialize(event, SerializationContext(topic, MessageField.VALUE))


class RegistryStandIn(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.schemas, self.subjects, self.requests = [], {}, 0
        self.failure = None  # An HTTP status, or HANG_UP.
        self.credentials = None

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def add(self, entry, subject="other"):
        if entry not in self.schemas:
            self.schemas.append(entry)
        schema_id = self.schemas.index(entry) + 1
        self.subjects.setdefault(subject, []).append(schema_id)
        return schema_id

    def frame(self, schema, **entry):
        """What a serializer would put before a value of this schema."""
        return b"\0" + self.add({"schema": json.dumps(schema), **entry}).to_bytes(4)

    def serializer(self, schema):
        return serializer(self.url, schema)

    def answer(self, path, body):
        match path.strip("/").split("/"):
            case ["subjects", subject, "versions"] if body:
                return 200, {"id": self.add(json.loads(body), subject)}
            case ["subjects", subject, "versions", version]:
                schema_id = self.subjects[subject][int(version) - 1]
                return 200, {
                    "id": schema_id,
                    "subject": subject,
                    "version": int(version),
                    **self.schemas[schema_id - 1],
                }
            case ["schemas", "ids", schema_id] if 0 < int(schema_id) <= len(self.schemas):
                return 200, self.schemas[int(schema_id) - 1]
            case ["schemas", "ids", schema_id] if int(schema_id) < 2**31:
                return 404, {"error_code": 40403, "message": f"Schema {schema_id} not found"}
        return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        registry, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        registry.requests += 1
        given = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic ")).decode()
        failure = 401 if registry.credentials not in (None, given) else registry.failure
        if failure == HANG_UP:
            return
        status, answer = (
            (failure, {"error_code": failure, "message": "No"})
            if failure
            else registry.answer(urlsplit(self.path).path, body)
        )
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def do_POST(self):
        self.do_GET()

    def log_message(self, *_):
        pass
