from contextlib import suppress

import psutil
import pytest

from service.harness import Server, eventually, example, is_gone, problem

ENDLESS = 100_000


@pytest.mark.parametrize(
    ("kind", "path", "request_"),
    [
        ("fit", "/v1/fits", example("tobit")),
        (
            "comparison",
            "/v1/comparisons",
            example("comparison") | {"inference": {"type": "bootstrap", "replications": 30, "seed": 1}},
        ),
        ("simulation", "/v1/simulations", example("belkar-fiebig") | {"replications": 4}),
    ],
)
def test_a_job_gives_what_its_operation_gives(server, kind, path, request_):
    job = server.submit(request_, kind)

    assert server.result(job) == server.http.post(path, json=request_).json()
    state = server.http.get(job).json()
    assert state["status"] == "succeeded"
    assert state["progress"]["done"] == state["progress"]["total"] > 0
    assert state["created_at"] <= state["finished_at"] < state["expires_at"]
    assert server.http.delete(job).status_code == 200
    problem(server.http.get(job), 404, "job_not_found")


def test_a_malformed_job_is_refused_at_once(server):
    def send(**body):
        return server.http.post("/v1/jobs", json=body)

    assert problem(send(kind="guess", request={}), 422, "invalid_request")["field"] == "kind"
    assert problem(send(kind="fit", request=example("tobit") | {"a": 1}), 422, "invalid_request")["field"] == "a"
    problem(send(kind="fit", request=example("tobit") | {"data": {"dataset_id": "0" * 32}}), 404, "dataset_not_found")


def test_a_job_that_cannot_be_fitted_fails_with_the_problem(server):
    job = server.submit(example("tobit") | {"model": {"type": "ols", "formula": "hours ~ edcu"}})

    state = server.http.get(job, params={"wait": 100}).json()

    assert (state["status"], state["error"]["code"]) == ("failed", "unknown_column")
    assert "'educ'" in problem(server.http.get(f"{job}/result"), 422, "unknown_column")["detail"]


def test_an_idempotency_key_makes_one_job_of_many_attempts(server, meanwhile):
    key = {"Idempotency-Key": "attempt"}

    attempts = [meanwhile(server.submit, example("tobit"), headers=key) for _ in range(4)]

    assert len({attempt.result() for attempt in attempts}) == 1
    other = server.http.post("/v1/jobs", json={"kind": "fit", "request": example("heckman")}, headers=key)
    problem(other, 422, "idempotency_key_reused")


def test_cancelling_frees_the_workers_and_ends_long_polls(server, meanwhile):
    job = server.submit(server.bootstrap(ENDLESS))
    server.wait_for_progress(job)
    poll = meanwhile(server.http.get, job, params={"wait": 300})
    problem(server.http.get(f"{job}/result"), 409, "job_pending")

    assert server.http.delete(job).json()["status"] == "cancelled"

    assert server.metric("censel_workers_busy") == 0
    assert poll.result().json()["status"] == "cancelled"
    problem(server.http.get(f"{job}/result"), 409, "job_cancelled")


def test_fits_are_answered_while_jobs_hold_every_background_worker(server):
    job = server.submit(server.bootstrap(ENDLESS))
    eventually(lambda: server.metric("censel_workers_busy", pool="background") == 2)
    for worker in server.workers("background"):
        worker.suspend()

    status = server.http.post("/v1/fits", json=example("tobit")).status_code

    for worker in server.workers("background"):
        worker.resume()
    server.http.delete(job)
    assert status == 200


def test_a_killed_worker_costs_a_job_nothing(server, undisturbed):
    job = server.submit(server.bootstrap(4000))
    server.wait_for_progress(job)

    for worker in server.workers("background"):
        worker.kill()

    assert server.result(job) == undisturbed


def test_a_job_that_keeps_killing_its_workers_fails_with_a_reason(server):
    job = server.submit(server.bootstrap(ENDLESS, rows=200_000))

    def failed():
        for worker in server.workers("background"):
            with suppress(psutil.NoSuchProcess):
                worker.kill()
        return server.http.get(job).json()["error"]

    assert eventually(failed)["code"] == "keeps_killing_workers"
    assert server.result(server.submit(example("tobit")))["status"] == "converged"


def test_jobs_survive_a_hard_kill_and_then_a_graceful_stop(tmp_path, undisturbed):
    with Server(tmp_path, concurrent_jobs=1) as server:
        finished = server.submit(example("tobit"))
        before = server.result(finished)
        request = server.bootstrap(4000)
        unseeded = request | {"inference": {"type": "bootstrap", "replications": 20}}
        running, queued = server.submit(request), server.submit(unseeded)
        server.wait_for_progress(running)
        family = server.process.children(recursive=True)
        fixed = (server.data_dir / "censel-jobs" / f"{queued.rpartition('/')[2]}.json").read_text()

        server.process.kill()
        eventually(lambda: all(map(is_gone, family)))
        server.stop()
        server.start()
        server.wait_for_progress(running)
        family = server.process.children(recursive=True)
        assert server.stop() == 0
        eventually(lambda: all(map(is_gone, family)))
        server.start()

        assert server.result(finished) == before
        assert server.result(running) == undisturbed
        assert f'"seed":{server.result(queued)["inference"]["seed"]},' in fixed
