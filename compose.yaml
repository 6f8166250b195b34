# Prefect, MLflow, PostgreSQL, S3 storage and workers on one host. See docs/containers.md for the variables of .env.
name: t2f

x-cpu-image: &cpu-image
  image: t2f:cpu
  build: {context: ., target: cpu}
  pull_policy: never

x-storage-environment: &storage-environment
  AWS_ACCESS_KEY_ID: t2f
  AWS_SECRET_ACCESS_KEY: ${S3_PASSWORD:?set it in .env}
  AWS_DEFAULT_REGION: us-east-1
  AWS_ENDPOINT_URL: http://s3:8333

x-client-environment: &client-environment
  PREFECT_API_URL: http://prefect:4200/api
  PREFECT_API_AUTH_STRING: admin:${PREFECT_PASSWORD:?set it in .env}

x-worker: &worker
  restart: unless-stopped
  stop_grace_period: 30s
  shm_size: 2gb
  environment:
    <<: [*storage-environment, *client-environment]
    MLFLOW_TRACKING_URI: http://mlflow:5000
    MLFLOW_TRACKING_USERNAME: admin
    MLFLOW_TRACKING_PASSWORD: ${MLFLOW_PASSWORD:?set it in .env}
    T2F_GIT_URL: ${T2F_GIT_URL:?set it in .env}
    T2F_GIT_BRANCH:
    T2F_GIT_USERNAME:
    T2F_GIT_PASSWORD:
  depends_on:
    deploy: {condition: service_completed_successfully}
    mlflow: {condition: service_healthy}

x-healthcheck: &healthcheck
  interval: 10s
  timeout: 10s
  start_period: 5m

services:
  postgres:
    image: postgres:18
    restart: unless-stopped
    environment:
      POSTGRES_USER: t2f
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    configs:
      - {source: databases, target: /docker-entrypoint-initdb.d/databases.sql}
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      <<: *healthcheck
      test: [CMD, pg_isready, --host=127.0.0.1, --username=t2f]

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # Only the S3 port has authentication, so the other ports listen on the container's loopback.
    command: [server, -dir=/data, -ip=127.0.0.1, -ip.bind=127.0.0.1, -s3, -s3.ip.bind=0.0.0.0, -s3.port.iceberg=0,
              -volume.max=0, -master.volumeSizeLimitMB=1024, -master.telemetry=false]
    environment:
      AWS_ACCESS_KEY_ID: t2f
      AWS_SECRET_ACCESS_KEY: ${S3_PASSWORD:?set it in .env}
    ports: ["127.0.0.1:8333:8333"]
    volumes: ["s3:/data"]
    healthcheck:
      <<: *healthcheck
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]

  bucket:
    <<: *cpu-image
    command: [python, -c, "import s3fs; s3fs.S3FileSystem().makedirs('faces', exist_ok=True)"]
    environment: *storage-environment
    depends_on:
      s3: {condition: service_healthy}

  prefect:
    <<: *cpu-image
    restart: unless-stopped
    command: [prefect, server, start, --host=0.0.0.0, --port=4200]
    environment:
      PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://t2f@postgres:5432/prefect
      PREFECT_SERVER_API_AUTH_STRING: admin:${PREFECT_PASSWORD:?set it in .env}
      PREFECT_SERVER_UI_API_URL: http://127.0.0.1:4200/api
      PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT: "false"
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /home/t2f/work/ui
      PREFECT_UI_URL: http://127.0.0.1:4200
    ports: ["127.0.0.1:4200:4200"]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      <<: *healthcheck
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:4200/api/health')"]

  mlflow:
    <<: *cpu-image
    restart: unless-stopped
    command:
      - mlflow
      - server
      - --host=0.0.0.0
      - --port=5000
      - --workers=2
      - --allowed-hosts=mlflow:5000,127.0.0.1:5000,localhost:5000
      - --app-name=basic-auth
      - --backend-store-uri=postgresql+psycopg2://t2f@postgres:5432/mlflow
      - --artifacts-destination=s3://faces/mlflow
    environment:
      <<: *storage-environment
      PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
      MLFLOW_AUTH_ADMIN_PASSWORD: ${MLFLOW_PASSWORD:?set it in .env}
      MLFLOW_AUTH_CONFIG_PATH: /etc/mlflow-auth.ini
      MLFLOW_FLASK_SERVER_SECRET_KEY: ${MLFLOW_SECRET_KEY:?set it in .env}
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    configs:
      - {source: mlflow-auth, target: /etc/mlflow-auth.ini}
    ports: ["127.0.0.1:5000:5000"]
    depends_on:
      postgres: {condition: service_healthy}
      bucket: {condition: service_completed_successfully}
    healthcheck:
      <<: *healthcheck
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:5000/health')"]

  deploy:
    <<: *cpu-image
    command: [t2f, deploy]
    environment:
      <<: *client-environment
      T2F_WEBHOOK_URL:
    depends_on:
      prefect: {condition: service_healthy}

  cpu-worker:
    <<: [*cpu-image, *worker]
    command: [t2f, worker, cpu]
    volumes: ["cpu-worker:/home/t2f/work", "models:/home/t2f/.cache"]

  # The gpu pool's worker, on a host without a GPU.
  gpu-worker-on-cpu:
    <<: [*cpu-image, *worker]
    profiles: [cpu]
    command: [t2f, worker, gpu]
    volumes: ["gpu-worker:/home/t2f/work", "models:/home/t2f/.cache"]

  gpu-worker:
    <<: *worker
    profiles: [cuda]
    image: t2f:cuda
    build: {context: ., target: cuda}
    pull_policy: never
    command: [t2f, worker, gpu]
    volumes: ["gpu-worker:/home/t2f/work", "models:/home/t2f/.cache"]
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: 1, capabilities: [gpu]}

configs:
  databases:
    content: |
      CREATE DATABASE prefect;
      CREATE DATABASE mlflow;
      CREATE DATABASE mlflow_auth;
  mlflow-auth:
    content: |
      [mlflow]
      database_uri = postgresql+psycopg2://t2f@postgres:5432/mlflow_auth
      admin_username = admin
      default_permission = READ
      auth_cache_ttl_seconds = 60

volumes:
  postgres:
  s3:
  models:
  cpu-worker:
  gpu-worker:
