import json

import pytest
from pydantic import ValidationError

from censel_service.settings import Settings
from service.harness import Server, eventually, example, problem

TOBIT = example("tobit")
BOB = {"Authorization": "Bearer key-of-bob"}


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("keyed"), key="key-of-alice", api_keys="key-of-alice, key-of-bob") as running:
        yield running


@pytest.mark.parametrize("authorization", ["", "Bearer", "Bearer key-of", "Basic key-of-alice", b"Bearer \xe9"])
@pytest.mark.parametrize(("method", "path"), [("POST", "/v1/fits"), ("GET", "/v1/jobs"), ("GET", "/metrics")])
def test_a_wrong_key_is_refused(keyed, method, path, authorization):
    response = keyed.http.request(method, path, headers={"Authorization": authorization})

    problem(response, 401, "unauthorized")
    assert response.headers["www-authenticate"] == "Bearer"


@pytest.mark.parametrize("path", ["/health/live", "/health/ready", "/docs", "/openapi.json"])
def test_health_and_docs_need_no_key(keyed, path):
    assert keyed.http.get(path, headers={"Authorization": ""}).status_code == 200


def test_one_key_cannot_see_anothers_datasets_or_jobs(keyed):
    request = keyed.bootstrap(20)
    dataset = f"/v1/datasets/{request['data']['dataset_id']}"
    job = keyed.submit(request, headers={"Idempotency-Key": "same"})
    keyed.result(job)

    for method, path in [
        ("GET", dataset),
        ("DELETE", dataset),
        ("GET", job),
        ("GET", f"{job}/result"),
        ("DELETE", job),
    ]:
        assert keyed.http.request(method, path, headers=BOB).status_code == 404
    assert keyed.http.post("/v1/fits", json=request, headers=BOB).status_code == 404
    assert keyed.http.post("/v1/jobs", json={"kind": "fit", "request": request}, headers=BOB).status_code == 404
    assert keyed.http.get("/v1/datasets", headers=BOB).json() == {"datasets": []}
    assert keyed.http.get("/v1/jobs", headers=BOB).json() == {"jobs": []}
    assert keyed.submit(TOBIT, headers=BOB | {"Idempotency-Key": "same"}) != job
    assert keyed.http.get(dataset).status_code == keyed.http.get(job).status_code == 200


def test_logs_are_json_with_request_ids_and_without_user_data(keyed):
    keyed.upload("confidential.csv", b"confidential\n1,2,confidential")
    keyed.http.get("/v1/jobs/confidential?confidential=1", headers={"X-Request-ID": "confidential name"})
    request = TOBIT | {"model": {"type": "ols", "formula": "hours ~ confidential"}}

    response = keyed.http.post("/v1/fits", json=request, headers={"X-Request-ID": "trace-1"})

    (line,) = eventually(lambda: [line for line in keyed.logged("Request") if line["request_id"] == "trace-1"])
    assert response.headers["x-request-id"] == "trace-1"
    assert (line["operation"], line["status"], line["code"]) == ("fit", 422, "unknown_column")
    assert keyed.metric("censel_requests_total", operation="fit", status="422") == 1
    assert all(json.loads(line) for line in keyed.log_text().splitlines())
    for secret in ("confidential", "key-of"):
        assert secret not in keyed.log_text() + keyed.http.get("/metrics").text


@pytest.mark.parametrize(
    ("headers", "code"),
    [
        ({"Origin": "https://site.example"}, "origin_not_allowed"),
        ({"Origin": "null"}, "origin_not_allowed"),
        ({"Origin": "http://127.0.0.1:1"}, "origin_not_allowed"),
        ({"Sec-Fetch-Site": "cross-site"}, "origin_not_allowed"),
        ({"Host": "site.example", "Origin": "http://site.example"}, "host_not_allowed"),
        ({"Host": "127.0.0.1.site.example"}, "host_not_allowed"),
    ],
)
def test_without_keys_another_sites_page_is_refused(server, headers, code):
    problem(server.http.post("/v1/datasets", files={"file": ("a.csv", b"x\n1")}, headers=headers), 403, code)
    problem(server.http.get("/v1/datasets", headers=headers), 403, code)


def test_the_services_own_page_is_not(server):
    headers = {"Origin": server.url, "Sec-Fetch-Site": "same-origin"}

    assert server.http.post("/v1/fits", json=TOBIT, headers=headers).status_code == 200


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"host": "0.0.0.0"}, "CENSEL_API_KEYS"),
        ({"host": "::", "api_keys": " , "}, "CENSEL_API_KEYS"),
        ({"dask_scheduler": "tcp://scheduler.example:8786"}, "mutual TLS"),
        ({"dask_scheduler": "tls://scheduler.example:8786"}, "go together"),
        ({"dask_scheduler": "tcp://127.0.0.1:8786", "dask_tls_ca": __file__}, "go together"),
        ({"dask_scheduler": "scheduler.example:8786"}, "must look like"),
    ],
)
def test_unsafe_settings_are_refused(settings, complaint):
    with pytest.raises(ValidationError, match=complaint):
        Settings(**settings)


@pytest.mark.parametrize("permission", [{"api_keys": "secret"}, {"allow_unauthenticated": True}])
def test_a_key_or_an_opt_out_allows_any_address(permission):
    assert Settings(host="0.0.0.0", **permission).host == "0.0.0.0"
