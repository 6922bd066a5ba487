import importlib
import io
import json
import re
import subprocess

import pytest

from service.harness import PROGRAMS, ROOT, example

PUBLISHED = ROOT / "openapi" / "openapi.json"
DOCUMENT = json.loads(PUBLISHED.read_text())
EXAMPLES = [
    pytest.param(path, shown["value"], id=title)
    for path, methods in DOCUMENT["paths"].items()
    for content in methods.get("post", {}).get("requestBody", {}).get("content", {}).values()
    for title, shown in content.get("examples", {}).items()
]


def test_the_published_document_is_the_one_served(server):
    assert server.http.get("/openapi.json").json() == DOCUMENT, "run `make openapi`"


@pytest.mark.parametrize(("path", "body"), EXAMPLES)
def test_each_example_runs(server, path, body):
    response = server.http.post(path, json=body)

    assert response.is_success, response.text


def test_the_docs_page_needs_no_other_site(server):
    page = server.http.get("/", follow_redirects=True).text

    assets = re.findall(r'(?:src|href)="([^"]+)"', page)
    assert assets
    assert all(asset.startswith("/") and server.http.get(asset).status_code == 200 for asset in assets)


def test_a_generated_python_client_drives_the_service(server, tmp_path, monkeypatch):
    (tmp_path / "config.yml").write_text("post_hooks: []")
    options = ["--meta", "none", "--fail-on-warning", "--config", tmp_path / "config.yml"]
    where = ["--path", PUBLISHED, "--output-path", tmp_path / "censel_client"]
    subprocess.run([PROGRAMS / "openapi-python-client", "generate", *options, *where], check=True)
    monkeypatch.syspath_prepend(tmp_path)
    package, models, types = (importlib.import_module(f"censel_client{name}") for name in ("", ".models", ".types"))
    client = package.Client(server.url, raise_on_unexpected_status=True, httpx_args={"trust_env": False})

    def call(operation, *arguments, **keywords):
        return importlib.import_module(f"censel_client.api.{operation}").sync(*arguments, client=client, **keywords)

    file = types.File(io.BytesIO((ROOT / "examples" / "mroz.csv").read_bytes()), "mroz.csv")
    data = models.Data(dataset_id=call("datasets.upload_dataset", body=models.Upload(file=file)).id)
    model = models.Tobit(type_="tobit", formula=example("tobit")["model"]["formula"], left=0)
    request = models.FitRequest(model=model, data=data)
    fitted = call("estimation.fit", body=request)
    predicted = call("estimation.predict", body=models.PredictionRequest(fitted_model=fitted.fitted_model, data=data))
    job = call("jobs.create_job", body=models.FitJobRequest(kind="fit", request=request))
    refused = call("datasets.get_dataset", "absent")

    # Wooldridge, Introductory Econometrics, table 17.2.
    assert fitted.log_likelihood == pytest.approx(-3819.09, abs=0.005)
    assert len(predicted.predictions[0].estimate) == 753
    assert call("jobs.get_job_result", job.id, wait=100) == fitted
    assert "nwifeinc" in call(
        "estimation.report", body=models.ReportSpec(fits=[fitted], format_=models.ReportSpecFormat.CSV)
    )
    assert refused.code == "dataset_not_found"
