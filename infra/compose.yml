# A scheduler that keeps a project's lake in a local MinIO. The default project is this repository's example.
#
#   FDE_PROJECT=/path/to/project FDE_USER=$(id -u):$(id -g) docker compose -f infra/compose.yml up -d --build
name: fde

include:
  - ../minio-compose.yml

services:
  scheduler:
    build:
      context: ..
      dockerfile: infra/Dockerfile
    # Destinations are synced only if this is also the lake that the project's config names.
    command: [schedule, --lake, "s3://fde/lake", --listen, "0.0.0.0:9464"]
    # A user with write access to the project's .fde directory.
    user: ${FDE_USER:-1000:1000}
    init: true
    restart: unless-stopped
    depends_on:
      bucket:
        condition: service_completed_successfully
    environment: &minio
      AWS_ENDPOINT_URL: http://minio:9000
      AWS_ACCESS_KEY_ID: minioadmin
      AWS_SECRET_ACCESS_KEY: minioadmin
      AWS_EC2_METADATA_DISABLED: "true"
    volumes:
      - ${FDE_PROJECT:-..}:/project
    ports:
      - 127.0.0.1:9464:9464
    healthcheck:
      test: [CMD, node, -e, "fetch('http://127.0.0.1:9464/healthz').then(({ ok }) => process.exit(ok ? 0 : 1))"]
      interval: 30s
      timeout: 10s

  # A read-only PostgreSQL server and Iceberg REST catalog over the same lake. It needs a password, and a directory with
  # cert.pem and key.pem:
  #
  #   FDE_SERVE_PASSWORD=... FDE_TLS=/path/to/tls docker compose -f infra/compose.yml --profile serve up -d --build
  serve:
    profiles: [serve]
    build:
      context: ..
      dockerfile: infra/Dockerfile
    command:
      - serve
      - --lake=s3://fde/lake
      - --host=0.0.0.0
      - --pg-port=5432
      - --iceberg-port=8181
      - --tls-cert=/tls/cert.pem
      - --tls-key=/tls/key.pem
    user: ${FDE_USER:-1000:1000}
    init: true
    restart: unless-stopped
    depends_on:
      bucket:
        condition: service_completed_successfully
    environment:
      <<: *minio
      FDE_SERVE_PASSWORD: ${FDE_SERVE_PASSWORD:-}
    volumes:
      - ${FDE_PROJECT:-..}:/project
      - ${FDE_TLS:-./tls}:/tls:ro
    ports:
      - 127.0.0.1:5432:5432
      - 127.0.0.1:8181:8181
