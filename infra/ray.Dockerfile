# A Ray node, with or without a GPU: PyPI's torch brings its own CUDA libraries.
FROM python:3.14.8-slim-bookworm

# KubeRay's probes use wget, and Compose's use pgrep.
RUN apt-get update && apt-get install -y --no-install-recommends procps wget && rm -rf /var/lib/apt/lists/*

COPY . /src
RUN pip install --no-cache-dir -c /src/constraints.txt '/src[cluster,openvino,tensorrt-rtx]' && rm -r /src

# Without this file, Ray asks cloud metadata addresses what machine it is on.
RUN useradd --create-home --uid 1000 ray \
    && echo '{}' > /home/ray/ray_bootstrap_config.yaml \
    && install -d -o ray /var/lib/lightdet
USER 1000
WORKDIR /home/ray
ENV HOME=/home/ray LIGHTDET_HOME=/var/lib/lightdet RAY_USAGE_STATS_ENABLED=0
