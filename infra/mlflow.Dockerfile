# The MLflow server, with PostgreSQL's and S3's clients.
FROM python:3.14.8-slim-bookworm

COPY constraints.txt /tmp/
RUN pip install --no-cache-dir -c /tmp/constraints.txt mlflow boto3 psycopg2-binary

RUN useradd --create-home --uid 1000 mlflow
USER 1000
WORKDIR /home/mlflow
ENV MLFLOW_DISABLE_TELEMETRY=true
