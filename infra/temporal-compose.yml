# A scheduler whose batches are built by two workers, with a local Temporal and MinIO. Temporal's web UI is at
# http://localhost:8233. The default project is this repository's example.
#
#   export FDE_PROJECT=/path/to/project FDE_USER=$(id -u):$(id -g)
#   docker compose -f infra/temporal-compose.yml up -d --build --scale worker=4
#   docker compose -f infra/temporal-compose.yml run --rm scheduler backfill --temporal temporal:7233 --lake s3://fde/lake
name: fde-temporal

include:
  - ../minio-compose.yml

x-fde: &fde
  build:
    context: ..
    dockerfile: infra/Dockerfile
    args:
      TEMPORAL: "1"
  # A user with write access to the project's .fde directory.
  user: ${FDE_USER:-1000:1000}
  init: true
  restart: unless-stopped
  depends_on:
    bucket:
      condition: service_completed_successfully
    temporal:
      condition: service_healthy
  environment:
    AWS_ENDPOINT_URL: http://minio:9000
    AWS_ACCESS_KEY_ID: minioadmin
    AWS_SECRET_ACCESS_KEY: minioadmin
    AWS_EC2_METADATA_DISABLED: "true"
  volumes:
    - ${FDE_PROJECT:-..}:/project

services:
  # The development server: no authentication, and its state is in memory. The lake depends on none of that state.
  temporal:
    image: temporalio/temporal:1.7.0
    command: [server, start-dev, --ip, 0.0.0.0]
    restart: unless-stopped
    ports:
      - 127.0.0.1:7233:7233
      - 127.0.0.1:8233:8233
    healthcheck:
      test: [CMD, temporal, operator, cluster, health]
      interval: 2s
      timeout: 5s
      retries: 30

  worker:
    <<: *fde
    command: [worker, --temporal, "temporal:7233", --lake, "s3://fde/lake", --threads, "${FDE_THREADS:-2}"]
    deploy:
      replicas: 2

  # If the workers are not up for its first run, it tries again.
  scheduler:
    <<: *fde
    command: [schedule, --temporal, "temporal:7233", --lake, "s3://fde/lake", --listen, "0.0.0.0:9464"]
    ports:
      - 127.0.0.1:9464:9464
