"""The same work, in the background."""

from typing import Annotated

from fastapi import APIRouter, Header, Query, Request, Response

from censel_service.http.document import takes
from censel_service.http.intake import JSON, while_connected
from censel_service.http.routes.context import Limit, Offset, intake_of, owner_of, service_of
from censel_service.schemas import Job, JobList, JobRequest, JobResult
from censel_service.tasks.jobs import accept_job

router = APIRouter(prefix="/v1/jobs", tags=["jobs"])

Wait = Annotated[float, Query(ge=0, le=300, description="Seconds to wait for the job to finish before answering.")]
IdempotencyKey = Annotated[
    str | None,
    Header(min_length=1, max_length=255, description="Sending the same body with the same key returns the first job."),
]


@router.post("", status_code=202, openapi_extra=takes(JobRequest))
async def create_job(request: Request, response: Response, idempotency_key: IdempotencyKey = None) -> Job:
    """Queue a fit, comparison or simulation. Once accepted, it survives a restart and ends with the same numbers."""
    service = service_of(request)
    async with intake_of(request).submission(request) as submission:
        accepted = await while_connected(request, service.engine.call(accept_job, submission))
        job = await service.jobs.add(owner_of(request), accepted, idempotency_key)
    response.headers["Location"] = f"{router.prefix}/{job.id}"
    return job


@router.get("")
async def list_jobs(request: Request, limit: Limit = 100, offset: Offset = 0) -> JobList:
    """List your jobs."""
    return JobList(jobs=await service_of(request).jobs.page(owner_of(request), limit, offset))


@router.get("/{id}")
async def get_job(request: Request, id: str, wait: Wait = 0) -> Job:
    """Show a job's status and progress."""
    return await service_of(request).jobs.get(owner_of(request), id, wait)


@router.get("/{id}/result", response_model=JobResult)
async def get_job_result(request: Request, id: str, wait: Wait = 0) -> Response:
    """Fetch a job's result. A failed job answers with its problem, and a pending or cancelled one with 409."""
    return Response(await service_of(request).jobs.result(owner_of(request), id, wait), media_type=JSON)


@router.delete("/{id}")
async def delete_job(request: Request, id: str) -> Job:
    """Cancel a pending job, which then stays on record, or remove a finished one."""
    return await service_of(request).jobs.delete(owner_of(request), id)
