"""A real scheduler and workers, on loopback, with mutual TLS."""

import json
import subprocess
from contextlib import ExitStack

import psutil
import pytest

from service.harness import PROGRAMS, Server, eventually, example, problem

LOOPBACK = ["--protocol", "tls", "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        certificate, key = folder / "cert.pem", folder / "key.pem"
        make = "openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=test"
        subprocess.run([*make.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
        self.tls = {"dask_tls_ca": certificate, "dask_tls_cert": certificate, "dask_tls_key": key}
        self._options = [*LOOPBACK, "--tls-ca-file", certificate, "--tls-cert", certificate, "--tls-key", key]

    def start_scheduler(self, port=0):
        announcement = self.folder / f"scheduler-{port}.json"
        self.scheduler = self._start("scheduler", "--port", str(port), "--scheduler-file", announcement)
        eventually(lambda: announcement.exists() and announcement.read_text().endswith("}"))
        self.address = json.loads(announcement.read_text())["address"]

    def start_worker(self):
        return self._start("worker", self.address, "--nthreads", "1", "--no-nanny", "--local-directory", self.folder)

    def _start(self, *arguments):
        log = self.enter_context((self.folder / "dask.log").open("a"))
        process = self.enter_context(psutil.Popen([PROGRAMS / "dask", *arguments, *self._options], stderr=log))
        self.callback(lambda: process.poll() is None and process.kill())
        return process


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as running:
        running.start_scheduler()
        yield running


@pytest.fixture(scope="module")
def clustered(cluster):
    with Server(cluster.folder, dask_scheduler=cluster.address, **cluster.tls) as running:
        yield running


def progress(server, job):
    return server.http.get(job).json()["progress"]["done"]


def test_losing_the_only_worker_in_mid_job_changes_nothing(cluster, clustered, undisturbed):
    job = clustered.submit(clustered.bootstrap(4000))
    before_any_worker = eventually(lambda: progress(clustered, job))
    worker = cluster.start_worker()
    eventually(lambda: progress(clustered, job) > before_any_worker)

    worker.kill()

    assert clustered.http.get(job).json()["status"] == "running"
    cluster.start_worker()
    assert clustered.result(job) == undisturbed


def test_a_simulation_equals_the_local_pools(cluster, clustered, server):
    cluster.start_worker()
    request = example("belkar-fiebig") | {"replications": 20}

    remote, local = (service.http.post("/v1/simulations", json=request) for service in (clustered, server))

    assert remote.status_code == 200
    assert remote.json() == local.json()


def test_a_job_outlives_its_scheduler_and_a_request_is_told_to_retry(cluster, clustered, undisturbed):
    request = clustered.bootstrap(4000)
    job = clustered.submit(request)
    clustered.wait_for_progress(job)

    cluster.scheduler.kill()

    problem(clustered.http.post("/v1/fits", json=request), 503, "cluster_unavailable")
    cluster.start_scheduler(port=int(cluster.address.rpartition(":")[2]))
    cluster.start_worker()
    assert clustered.result(job) == undisturbed
