"""Run the manual's examples as a reader would, from the repository's root, and follow its links."""

import os
import re
import subprocess

import pytest

from service.harness import PROGRAMS, ROOT, Server

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = [
    pytest.param(language, code, id=f"{page.name}-{number}")
    for page in PAGES
    for number, (language, code) in enumerate(re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text(), re.M | re.S))
]


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("manual")) as server:
        yield server.url


@pytest.mark.parametrize(("language", "code"), EXAMPLES)
def test_an_example_runs_and_prints_something(language, code, url):
    code = code.replace("http://127.0.0.1:8000", url).replace("curl ", "curl --fail ").replace("--fail-with-body", "")
    command = [PROGRAMS / "python", "-c", code] if language == "python" else ["sh", "-ec", code]
    environment = os.environ | {"PATH": f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}", "no_proxy": "127.0.0.1"}

    run = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=300)

    assert (run.returncode, bool(run.stdout.strip())) == (0, True), run.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading_in_it(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        text = (page.parent / path if path else page).read_text()
        headings = [
            re.sub(r"[^\w -]", "", line).strip().lower().replace(" ", "-") for line in re.findall("^#.*", text, re.M)
        ]
        assert not anchor or anchor in headings, (path, anchor)
