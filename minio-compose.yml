# A local S3 with a bucket named fde, and its console at http://localhost:9001.
#
#   docker compose -f minio-compose.yml up -d
#   export AWS_ENDPOINT_URL=http://127.0.0.1:9000 AWS_ACCESS_KEY_ID=minioadmin AWS_SECRET_ACCESS_KEY=minioadmin
#   fde backfill --lake s3://fde/lake
name: fde-minio

services:
  minio:
    image: &image quay.io/minio/minio:RELEASE.2025-01-20T14-49-07Z
    command: server /data --console-address :9001
    environment:
      MINIO_ROOT_USER: minioadmin
      MINIO_ROOT_PASSWORD: minioadmin
      MINIO_UPDATE: "off"
    ports:
      - 127.0.0.1:9000:9000
      - 127.0.0.1:9001:9001
    volumes:
      - data:/data
    healthcheck:
      test: [CMD, mc, ready, local]
      interval: 2s
      timeout: 5s
      retries: 30

  # The server's image carries the mc client too.
  bucket:
    image: *image
    depends_on:
      minio:
        condition: service_healthy
    environment:
      MC_HOST_fde: http://minioadmin:minioadmin@minio:9000
    entrypoint: [mc, mb, --ignore-existing, fde/fde]

volumes:
  data:
