"""censel serve"""

import gc
import logging
import signal
import socket
import sys
from argparse import Namespace
from importlib.util import find_spec

from pydantic import ValidationError

from censel_service.logs import configure_logging
from censel_service.settings import Settings
from censel_service.storage.folder import DataFolder, FolderError
from censel_service.workers.launch import start_forkserver

log = logging.getLogger(__name__)


def run(arguments: Namespace) -> None:
    settings = _settings(arguments)
    if settings.dask_scheduler and not find_spec("distributed"):
        sys.exit("censel: CENSEL_DASK_SCHEDULER is set, but Dask is not installed. Install Censel's 'dask' extra.")
    try:
        folder = DataFolder(settings.data_dir)
        family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
        listener = socket.create_server((settings.host, settings.port), family=family)
    except FolderError as error:
        sys.exit(f"censel: {error}")
    configure_logging(settings.log_level)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    start_forkserver()

    # Imported only now, while the forkserver loads the kernels.
    from censel_service.http.app import Server
    from censel_service.service import Service

    server = Server(Service(settings, folder))
    gc.freeze()  # Otherwise each full collection walks every imported module, in the middle of a request.
    host = f"[{settings.host}]" if family == socket.AF_INET6 else settings.host
    url = f"http://{host}:{listener.getsockname()[1]}"
    log.info("Listening", extra={"fields": {"url": url, "docs": f"{url}/docs", "workers": settings.workers}})
    server.run([listener])


def _settings(arguments: Namespace) -> Settings:
    given = {name: value for name, value in vars(arguments).items() if name in Settings.model_fields}
    try:
        return Settings(**{name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        fault = error.errors()[0]
        name = f"CENSEL_{str(fault['loc'][0]).upper()}: " if fault["loc"] else ""
        sys.exit(f"censel: {name}{fault['msg'].removeprefix('Value error, ')}")
