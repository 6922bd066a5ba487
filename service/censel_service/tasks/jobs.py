"""Check a job's request and write it down, so that it can be run again at any time with the same result."""

import hashlib
from typing import Any

import msgspec

from censel.data.files.json_data import members, opens_with
from censel.schema import Schema
from censel_service.schemas import JobKind
from censel_service.storage.durable import written_durably
from censel_service.storage.records import AcceptedJob
from censel_service.tasks.bodies import Submission, parse, validate
from censel_service.tasks.operations import KINDS


class Envelope(Schema):
    kind: JobKind
    request: dict[str, Any]


def accept_job(submission: Submission) -> AcceptedJob:
    document = submission.document()
    fields = members(document)
    hollow = {"request": msgspec.Raw(b"{}")} if opens_with(fields.get("request", b""), b"{") else {}
    kind = validate(Envelope, fields | hollow).kind
    parsed = parse(KINDS[kind].request, fields["request"])
    if parsed.data:
        parsed.table(submission.datasets)
    request = parsed.request.seeded().model_dump(mode="json", by_alias=True) | {"data": parsed.data or None}
    submission.scratch.mkdir(exist_ok=True)
    with written_durably(path := submission.scratch / "request.json") as file:
        file.write(msgspec.json.encode(request))
    return AcceptedJob(kind, path, parsed.dataset_id, hashlib.sha256(memoryview(document)).hexdigest())
