"""Every failure as an RFC 9457 problem."""

import errno
import logging
import sqlite3
from collections.abc import Iterable
from http import HTTPStatus

from censel.errors import CenselError, FieldPath, LimitError
from censel.schema import Schema

log = logging.getLogger(__name__)

DISK_FULL = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}


class FieldFault(Schema):
    field: str
    detail: str


class Problem(Schema):
    """Why a request failed, in the form of RFC 9457."""

    type: str = "about:blank"
    title: str
    status: int
    code: str
    """Stable, for programs to act on."""
    detail: str
    """What was found and what to do about it. Rows are counted from 1."""
    field: str | None = None
    """The part of the request at fault, such as `model.formula` or `effects.0.target`."""
    errors: tuple[FieldFault, ...] = ()
    """The first few faults, when a request breaks the schema."""
    retry_after: int | None = None
    """Seconds to wait before trying again, when that may help. Also sent as `Retry-After`."""


class ProblemError(Exception):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.problem = problem


def refusal(
    status: int,
    code: str,
    detail: str,
    field: FieldPath = (),
    *,
    errors: Iterable[FieldFault] = (),
    retry_after: int | None = None,
) -> ProblemError:
    return ProblemError(
        Problem(
            title=HTTPStatus(status).phrase,
            status=status,
            code=code,
            detail=_encodable(detail),
            field=dotted(field) or None,
            errors=tuple(errors),
            retry_after=retry_after,
        )
    )


def not_found(kind: str, field: FieldPath = ()) -> ProblemError:
    """The same answer whether it never existed, has gone, or belongs to another key."""
    return refusal(404, f"{kind}_not_found", f"There is no {kind} with that id. It may have expired.", field)


def out_of_memory() -> ProblemError:
    return refusal(
        413, "out_of_memory", "This needs more memory than a worker may use. Send fewer rows, columns or terms."
    )


def dotted(field: FieldPath) -> str:
    return _encodable(".".join(str(part)[:100] for part in field[:20]))


def problem_for(error: Exception) -> Problem:
    """What the caller is told about an exception. One that we did not foresee is logged."""
    match error:
        case ProblemError():
            return error.problem
        case CenselError():
            status = 413 if isinstance(error, LimitError) else 422
            return refusal(status, error.code, error.message, error.field).problem
        case MemoryError():
            return out_of_memory().problem
        case _ if _disk_is_full(error):
            log.error("The data folder's disk is full")
            detail = "The service's disk is full, so nothing was stored. Delete datasets or jobs, or try again later."
            return refusal(503, "disk_full", detail, retry_after=60).problem
    log.error("Unexpected error", exc_info=error)
    return refusal(500, "internal_error", "The service failed, through no fault of the request.").problem


def _disk_is_full(error: Exception) -> bool:
    if isinstance(error, sqlite3.OperationalError):
        return error.sqlite_errorname in ("SQLITE_FULL", "SQLITE_IOERR_WRITE")
    return isinstance(error, OSError) and error.errno in DISK_FULL


def _encodable(text: str) -> str:
    """JSON escapes can spell half of a surrogate pair, which UTF-8 cannot."""
    return text.encode(errors="replace").decode()
