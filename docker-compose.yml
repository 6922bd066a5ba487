# docker compose up                           the service, on 127.0.0.1:8000
# docker compose up cluster --scale worker=4  a service on 127.0.0.1:8001 that uses Dask

x-container: &container
  build: .
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 30s

x-settings: &settings
  CENSEL_API_KEYS: ${CENSEL_API_KEYS:-}
  # Safe only while the ports below are published on loopback. Keys, once set, are required all the same.
  CENSEL_ALLOW_UNAUTHENTICATED: "true"
  CENSEL_ALLOWED_HOSTS: censel,cluster

x-dask: &dask
  <<: *container
  profiles: [cluster]
  healthcheck: {disable: true}
  volumes: ["tls:/tls:ro"]

services:
  censel:
    <<: *container
    ports: ["127.0.0.1:8000:8000"]
    environment: *settings
    volumes: ["data:/data"]

  cluster:
    <<: *container
    profiles: [cluster]
    depends_on: [scheduler, worker]
    ports: ["127.0.0.1:8001:8000"]
    environment:
      <<: *settings
      CENSEL_DASK_SCHEDULER: tls://scheduler:8786
      CENSEL_DASK_TLS_CA: /tls/cert.pem
      CENSEL_DASK_TLS_CERT: /tls/cert.pem
      CENSEL_DASK_TLS_KEY: /tls/key.pem
    volumes: ["cluster-data:/data", "tls:/tls:ro"]

  scheduler:
    <<: *dask
    depends_on:
      certificate: {condition: service_completed_successfully}
    command: >-
      dask scheduler --protocol tls --port 8786 --no-dashboard --dashboard-address 127.0.0.1:0
      --tls-ca-file /tls/cert.pem --tls-cert /tls/cert.pem --tls-key /tls/key.pem

  worker:
    <<: *dask
    depends_on: [scheduler]
    command: >-
      dask worker tls://scheduler:8786 --protocol tls --nthreads 1 --no-dashboard --dashboard-address 127.0.0.1:0
      --tls-ca-file /tls/cert.pem --tls-cert /tls/cert.pem --tls-key /tls/key.pem

  # Makes the certificate by which the members of the cluster know one another. It never leaves the volume.
  certificate:
    <<: *dask
    restart: "no"
    volumes: ["tls:/tls"]
    command:
      - sh
      - -c
      - >-
        test -f /tls/cert.pem ||
        openssl req -x509 -newkey rsa:3072 -nodes -days 3650 -subj /CN=censel -keyout /tls/key.pem -out /tls/cert.pem

volumes:
  data:
  cluster-data:
  tls:
