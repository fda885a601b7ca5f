"""Forms, raw uploads and downloads keep their bytes and their shape, but for what is redacted.

An input is a byte that picks the route, a byte that picks the policy, a line's end, and a body.
"""

import json
from random import Random

from fuzz.mutation import JSON_WORDS, mutate_document
from fuzz.replies import check_ending, head
from fuzz.samples import TEXT
from gateway.core.limits import Limits, Unreadable
from gateway.wire.uploads import Form
from tests.support import chat
from tests.support.engine import JSON, Run, policy

FORM = "multipart/form-data; boundary=b"
ROUTES = [
    ("POST", "/v1/files", FORM),
    ("POST", "/v1/images/edits", FORM),
    ("POST", "/upload/v1beta/files", "text/plain"),
    ("GET", "/v1/files/f/content", "application/octet-stream"),
    ("GET", "/v1/files/f/content", JSON),
]
_PII = {"scorer": "pii", "direction": "both"}
POLICIES = [
    policy(_PII | {"action": "redact"}, record="masked"),
    policy(_PII | {"action": "block"}),
    policy("pii pseudonymize"),
    policy(_PII | {"action": "redact"}, mode="shadow", record="full"),
]
WORDS = [*JSON_WORDS, b"\r\n--b\r\n", b"\r\n--b--", b"\r\n\r\n", b'; filename="a"', b"\x89PNG\0"]
WORDS += [b"Content-Transfer-Encoding: base64\r\n", b"Content-Type: ", b"name*=utf-8''", b"name*0="]
WORDS += [
    b"; name*1*=",
    b"; filename*=idna''%ff",
    b"=?utf-8?q?",
    b"stream",
    b"file",
    b"%PDF-",
    TEXT.encode(),
]

_BATCH = [
    {"custom_id": "1", "url": "/v1/chat/completions", "body": chat.request(TEXT)},
    {"custom_id": "1", "response": {"body": json.loads(chat.completion(TEXT))}},
    {"note": TEXT, "number": 1},
]
_FILES = [b"\n".join(json.dumps(line).encode() for line in _BATCH), TEXT.encode(), b"\x89PNG\0"]


def _form(file: bytes) -> bytes:
    fields = [(b'"prompt"', TEXT.encode()), (b'"stream"', b"false"), (b'"prompt"', b"again")]
    fields.append((b'"file"; filename="a.jsonl"\r\nContent-Type: text/plain', file))
    part = b"--b\r\nContent-Disposition: form-data; name=%s\r\n\r\n%s\r\n"
    return b"".join(part % field for field in fields) + b"--b--\r\n"


def seeds() -> list[bytes]:
    return [
        b"%s\n%s" % (head(number, rules), _form(file) if label == FORM else file)
        for number, (_, _, label) in enumerate(ROUTES)
        for file in _FILES
        for rules in (0, 2)
    ]


def mutate(data: bytes, random: Random) -> bytes:
    lines = data.split(b"\n")
    at = random.randrange(len(lines))
    line, end = lines[at].rstrip(b"\r"), b"\r" * lines[at].endswith(b"\r")
    if line.startswith(b"{"):
        line = mutate_document(line, json.dumps(random.choice(_BATCH)).encode(), random)
    else:
        cut = random.randint(0, len(line))
        line = line[:cut] + random.choice(WORDS) + line[cut:]
    return b"\n".join([*lines[:at], line + end, *lines[at + 1 :]])


def _fields(body: bytes) -> list[str] | None:
    try:
        form = Form(body, FORM, Limits())
        document = form.document()
    except Unreadable:
        return None
    assert form.write(document) == body, "a form that was not edited was changed"
    return list(document)


def check(data: bytes) -> None:
    if len(data) < 4:
        return
    method, path, label = ROUTES[(data[0] - 32) % len(ROUTES)]
    rules, body = POLICIES[data[1] % len(POLICIES)], data[3:]
    if method == "GET":
        run = Run(rules, b"", path, method=method).begin(label)
        passed = run.feed(*chat.recut(body, Random(data), 300)).end().body
    else:
        run = Run(rules, body, path, content_type=label)
        if (passed := run.forwarded) is not None:
            run.begin(JSON).feed(b'{"id": "file-1"}').end()
    check_ending(run)
    if not rules.enforced or (run.event.applied == "pass" and run.event.scanned):
        assert run.event.error or passed == body, "a body that nothing stopped was changed"
    if label == FORM and passed is not None:
        assert _fields(passed) == _fields(body), "an edit changed the form's fields"
