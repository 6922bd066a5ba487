"""Problems and answers as HTTP responses."""

from collections.abc import Mapping

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from censel_service.problems import Problem, problem_for, refusal
from censel_service.tasks.plans import Answer
from censel_service.validation import invalid_request

PROBLEM_MEDIA_TYPE = "application/problem+json"
# A report quotes users' column names, so a browser is told to run and fetch nothing whatever it holds.
INERT = {"Content-Security-Policy": "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:"}
ROUTING_ERRORS = {
    404: ("not_found", "There is no such operation. They are listed at /docs."),
    405: ("method_not_allowed", "This path does not take that method."),
}


def answer_response(answer: Answer) -> Response:
    headers = INERT if answer.media_type == "text/html" else None
    return Response(answer.content, media_type=answer.media_type, headers=headers)


def problem_response(problem: Problem, headers: Mapping[str, str] | None = None) -> Response:
    response = Response(problem.model_dump_json(exclude_none=True), problem.status, headers, PROBLEM_MEDIA_TYPE)
    if problem.retry_after:
        response.headers["Retry-After"] = str(problem.retry_after)
    if problem.status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response


async def framework_error(request: Request, error: Exception) -> Response:
    """FastAPI's own refusals, in our form."""
    if isinstance(error, HTTPException):
        code, detail = ROUTING_ERRORS.get(error.status_code, ("bad_request", "The request cannot be understood."))
        return problem_response(refusal(error.status_code, code, detail).problem, error.headers)
    if isinstance(error, RequestValidationError):
        errors = [fault | {"loc": fault["loc"][1:]} for fault in error.errors()]
        error = invalid_request(errors, {name: None for fault in errors for name in fault["loc"]})
    return problem_response(problem_for(error))
