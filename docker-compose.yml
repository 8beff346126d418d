# A team's services on one machine. First run infra/make-secrets.sh; docs/clusters.md has the rest.
name: lightdet

x-s3: &s3
  AWS_ACCESS_KEY_ID: ${AWS_ACCESS_KEY_ID_OF_STACK:?Run infra/make-secrets.sh first}
  AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY_OF_STACK:?Run infra/make-secrets.sh first}
  AWS_DEFAULT_REGION: us-east-1
  AWS_ENDPOINT_URL: http://seaweedfs:8333
  AWS_EC2_METADATA_DISABLED: "true"

x-mlflow-image: &mlflow-image
  image: lightdet-mlflow:0.1.0
  build: {context: ., dockerfile: infra/mlflow.Dockerfile}

x-ray: &ray
  image: lightdet-ray:0.1.0
  build: {context: ., dockerfile: infra/ray.Dockerfile}
  init: true
  restart: unless-stopped
  shm_size: 4gb
  volumes: [node-cache:/var/lib/lightdet]
  environment:
    <<: *s3
    MLFLOW_TRACKING_URI: http://mlflow:5000
    RAY_AUTH_MODE: token
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN_OF_STACK:?Run infra/make-secrets.sh first}
    RAY_USAGE_STATS_ENABLED: "0"

x-ray-worker: &ray-worker
  <<: *ray
  command:
    - sh
    - -c
    - exec ray start --block --address=ray-head:6379 --node-ip-address=$$(hostname -i)
  depends_on:
    ray-head: {condition: service_healthy}
  healthcheck:
    test: [CMD, pgrep, raylet]
    interval: 10s

services:
  postgres:
    image: postgres:15.18-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD_OF_STACK:?Run infra/make-secrets.sh first}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=mlflow]
      interval: 5s

  seaweedfs:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # Only S3 asks for credentials, so only S3 listens outside the container.
    command:
      - server
      - -dir=/data
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -master.telemetry=false
      - -master.peers=none
      - -master.volumeSizeLimitMB=1024
      - -volume.max=0
      - -volume.preStopSeconds=0
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port=8333
      - -s3.port.iceberg=0
    environment: *s3
    ports: ["127.0.0.1:8333:8333"]
    volumes: [seaweedfs:/data]
    stop_grace_period: 45s
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:8333/healthz"]
      interval: 5s

  bucket:
    <<: *mlflow-image
    command:
      - python
      - -c
      - |
        import boto3
        s3 = boto3.client("s3")
        if "lightdet" not in [bucket["Name"] for bucket in s3.list_buckets()["Buckets"]]:
            s3.create_bucket(Bucket="lightdet")
    environment: *s3
    restart: on-failure
    depends_on:
      seaweedfs: {condition: service_healthy}

  mlflow:
    <<: *mlflow-image
    restart: unless-stopped
    command:
      - mlflow
      - server
      - --host=0.0.0.0
      - --port=5000
      - --workers=1
      - --allowed-hosts=mlflow:5000,127.0.0.1:5000,localhost:5000
      - --artifacts-destination=s3://lightdet/mlflow
    environment:
      <<: *s3
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg2://mlflow:${POSTGRES_PASSWORD_OF_STACK}@postgres:5432/mlflow
      MLFLOW_DISABLE_TELEMETRY: "true"
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
      # Clients know the bucket by another address than the server does.
      MLFLOW_ENABLE_PROXY_MULTIPART_DOWNLOAD: "false"
    ports: ["127.0.0.1:5000:5000"]
    depends_on:
      postgres: {condition: service_healthy}
      bucket: {condition: service_completed_successfully}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:5000/health')"]
      interval: 5s
      start_period: 90s

  ray-head:
    <<: *ray
    # It runs drivers and promotions, and leaves training to the workers.
    command:
      - sh
      - -c
      - >-
        exec ray start --head --block --port=6379 --num-cpus=0 --disable-usage-stats
        --dashboard-host=0.0.0.0 --dashboard-port=8265 --node-ip-address=$$(hostname -i)
    ports: ["127.0.0.1:8265:8265"]
    depends_on:
      mlflow: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8265/api/gcs_healthz')"]
      interval: 5s
      start_period: 60s

  # More of them: docker compose up -d --scale ray-worker=3. Each offers the cores that it is limited to.
  ray-worker:
    <<: *ray-worker
    cpus: ${WORKER_CPUS:-2}

  ray-gpu-worker:
    <<: *ray-worker
    profiles: [gpu]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

volumes:
  postgres:
  seaweedfs:
  node-cache:
