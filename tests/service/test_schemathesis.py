import os
import subprocess

from service.harness import PROGRAMS, ROOT, Server

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def test_generated_requests_get_no_server_error_and_break_no_schema(tmp_path):
    examples = os.environ.get("FUZZ_EXAMPLES", "10")
    options = ["--seed", "1", "--max-examples", examples, "--checks", CHECKS, "--phases", "examples,fuzzing"]
    options += ["--suppress-health-check", "all", "--generation-database", "none", "--request-timeout", "120"]

    with Server(tmp_path, deadline_seconds=20) as server:
        command = [PROGRAMS / "schemathesis", "run", ROOT / "openapi" / "openapi.json", "--url", server.url, *options]
        run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

        assert run.returncode == 0, run.stdout[-8000:]
        assert "Unexpected error" not in server.log_text()
