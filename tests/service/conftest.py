from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_limits

import censel
from service.harness import Server, censored_columns


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """A service with two workers and the default limits."""
    with Server(tmp_path_factory.mktemp("server"), workers=2) as running:
        yield running


@pytest.fixture(scope="session")
def undisturbed():
    """What `Server.bootstrap(4000)` should give, from the library in this process."""
    inference = {"type": "bootstrap", "replications": 4000, "seed": 7}
    model = {"type": "tobit", "formula": "y ~ x + z", "left": 0}
    with threadpool_limits(1):
        return censel.fit(censored_columns(20_000), model, inference=inference).model_dump(mode="json")


@pytest.fixture
def meanwhile():
    """Calls a function on another thread, and gives its future."""
    with ThreadPoolExecutor(8) as threads:
        yield threads.submit
