"""Upload once, fit many times."""

import signal
from functools import partial

from fastapi import APIRouter, Request, Response

from censel.data.files.options import unreadable
from censel_service.http.document import takes
from censel_service.http.intake import FORM, while_connected
from censel_service.http.routes.context import Limit, Offset, intake_of, owner_of, service_of
from censel_service.schemas import Dataset, DatasetList, Upload
from censel_service.tasks.uploads import convert_upload
from censel_service.workers.pool import WorkerDiedError

router = APIRouter(prefix="/v1/datasets", tags=["datasets"])


@router.post("", status_code=201, openapi_extra=takes(Upload, FORM))
async def upload_dataset(request: Request, response: Response) -> Dataset:
    """Store a data file, and list each column's type and missing count."""
    service = service_of(request)
    convert = partial(convert_upload, max_bytes=service.settings.max_dataset_size)
    async with intake_of(request).submission(request, FORM) as submission:
        try:
            upload = await while_connected(request, service.engine.call(convert, submission))
        except WorkerDiedError as death:
            if death.exit_code == -signal.SIGSEGV:
                raise unreadable("The file is damaged: its reader crashed.") from None
            raise
        dataset = await service.store.add_dataset(owner_of(request), upload)
    response.headers["Location"] = f"{router.prefix}/{dataset.id}"
    return dataset


@router.get("")
async def list_datasets(request: Request, limit: Limit = 100, offset: Offset = 0) -> DatasetList:
    """List your datasets."""
    return DatasetList(datasets=await service_of(request).store.datasets(owner_of(request), limit, offset))


@router.get("/{id}")
async def get_dataset(request: Request, id: str) -> Dataset:
    """Describe a dataset."""
    return await service_of(request).store.dataset(owner_of(request), id)


@router.delete("/{id}", status_code=204)
async def delete_dataset(request: Request, id: str) -> None:
    """Remove a dataset, unless a pending job needs it."""
    await service_of(request).store.delete_dataset(owner_of(request), id)
