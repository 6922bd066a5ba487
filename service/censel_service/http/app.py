"""The application, and the server that runs it."""

import socket
from functools import cache, partial

import uvicorn
from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException

from censel_service import __version__
from censel_service.http.document import openapi_document
from censel_service.http.gateway import Gateway
from censel_service.http.guards import Guard
from censel_service.http.intake import Intake
from censel_service.http.responses import framework_error
from censel_service.http.routes import datasets, estimation, health, jobs
from censel_service.service import Service

DESCRIPTION = (
    "Regression for censored outcomes and selected samples. Start with `POST /v1/fits`: its examples run as they are."
)


def create_app(service: Service | None = None) -> FastAPI:
    """The application. Without a service it can only describe itself."""
    app = FastAPIOffline(
        title="Censel",
        version=__version__,
        description=DESCRIPTION,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False},
        redirect_slashes=False,
        swagger_ui_parameters={"validatorUrl": None, "defaultModelsExpandDepth": 0, "tryItOutEnabled": True},
        generate_unique_id_function=lambda route: route.name,
        separate_input_output_schemas=False,
        exception_handlers=dict.fromkeys((HTTPException, RequestValidationError), framework_error),
        lifespan=(lambda _: service.running()) if service else None,
    )
    for module in (estimation, datasets, jobs, health):
        app.include_router(module.router)
    app.openapi = cache(partial(openapi_document, app))  # type: ignore[method-assign]
    if service:
        app.state.service = service
        app.state.intake = Intake(service)
        app.add_middleware(Gateway, Guard(service.settings), service.metrics)
    return app


class Server(uvicorn.Server):
    def __init__(self, service: Service) -> None:
        self._service = service
        super().__init__(
            uvicorn.Config(
                create_app(service),
                ws="none",
                lifespan="on",
                log_config=None,
                access_log=False,
                proxy_headers=False,
                server_header=False,
                timeout_keep_alive=75,
                timeout_graceful_shutdown=service.settings.shutdown_seconds,
            )
        )

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Stop the jobs first, or their long polls would hold the server open."""
        await self._service.jobs.stop()
        await super().shutdown(sockets)
