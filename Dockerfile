ARG BASE=python:3.12-slim

FROM ${BASE} AS build
ENV PIP_NO_CACHE_DIR=1 CENSEL_CACHE_DIR=/var/cache/censel
RUN python3 -m venv /opt/censel
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY estimators estimators
COPY service service
RUN /opt/censel/bin/pip install --constraint constraints.txt '.[dask]'
# numba discards kernels whose source's time has changed, and image layers keep only whole seconds.
RUN find /opt/censel/lib/*/site-packages/censel -name '*.py' -exec touch --date=2020-01-01 {} + \
 && /opt/censel/bin/python -m compileall -q /opt/censel/lib/*/site-packages/censel \
 && /opt/censel/bin/python -c 'import censel; censel.warm_up()'

FROM ${BASE}
RUN useradd --uid 10001 --create-home censel && install -d -o censel -g censel -m 700 /data /tls
COPY --from=build /opt/censel /opt/censel
# Writable, because a different processor needs the kernels compiled again.
COPY --from=build --chown=censel:censel /var/cache/censel /var/cache/censel
ENV PATH=/opt/censel/bin:$PATH \
    CENSEL_CACHE_DIR=/var/cache/censel \
    CENSEL_DATA_DIR=/data \
    CENSEL_HOST=0.0.0.0 \
    CENSEL_PORT=8000
USER 10001
WORKDIR /home/censel
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=5m CMD ["python", "-c", \
    "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', os.environ['CENSEL_PORT']); c.request('GET', '/health/ready'); exit(c.getresponse().status != 200)"]
CMD ["censel", "serve"]
