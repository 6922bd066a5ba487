"""One 753-row Tobit request, to Censel and to R's plumber with AER: python benchmarks/request_latency.py

Needs Debian's r-cran-plumber and r-cran-aer. Both servers get the same body and return a coefficient table.
"""

import json
import os
import socket
from statistics import median

from load import SMALL_FIT, Client, service, started, wait_for

PLUMBER = """
suppressMessages({library(plumber); library(AER)})
pr() |>
  pr_post("/v1/fits", function(req) {
    model <- req$body$model
    fit <- tobit(as.formula(model$formula), left = model$left, data = as.data.frame(req$body$data$columns))
    list(coefficients = as.data.frame(summary(fit)$coefficients[, ]), log_likelihood = as.numeric(logLik(fit)))
  }, serializer = serializer_unboxed_json(digits = NA)) |>
  pr_run(host = "127.0.0.1", port = as.integer(Sys.getenv("PORT")), docs = FALSE)
"""
REQUEST = ("POST", "/v1/fits", SMALL_FIT)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def milliseconds(port):
    """The better of one kept connection and a new one each time, since delayed acknowledgements slow plumber's."""
    return min(Client(port).median(40, *REQUEST), median(Client(port).milliseconds(*REQUEST) for _ in range(40)))


if __name__ == "__main__":
    port = free_port()
    with service(workers=1) as (censel, _), started("Rscript", "-e", PLUMBER, PORT=str(port), OPENBLAS_NUM_THREADS="1"):
        wait_for(lambda: listening(port))
        ours, theirs = (json.loads(client.call(*REQUEST))["log_likelihood"] for client in (censel, Client(port)))
        assert abs(ours - theirs) < 1e-4
        rounds = [(milliseconds(censel.port), milliseconds(port)) for _ in range(5)]
    ours, theirs = map(median, zip(*rounds, strict=True))
    print(f"Censel {ours:.2f} ms; plumber {theirs:.1f} ms; {theirs / ours:.1f}x [load: {os.getloadavg()[0]:.1f}]")
