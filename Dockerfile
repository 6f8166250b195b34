# The image of t2f's workers, jobs and servers. See docs/containers.md.
#   docker build --target cpu --tag t2f:cpu .
#   docker build --target cuda --tag t2f:cuda .
FROM python:3.14-slim AS base
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends git openssh-client tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 t2f \
    && install --directory --owner t2f --group t2f /home/t2f/.cache /home/t2f/work
ENV VIRTUAL_ENV=/opt/t2f \
    PATH=/opt/t2f/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    DO_NOT_TRACK=1 \
    DVC_NO_ANALYTICS=1 \
    MLFLOW_DISABLE_TELEMETRY=true \
    MLFLOW_MODEL_CATALOG_URI="" \
    PREFECT_SERVER_ANALYTICS_ENABLED=false
# tini forwards SIGTERM, and reaps the processes of a stopped stage.
ENTRYPOINT ["tini", "--"]
CMD ["t2f", "--help"]

FROM base AS source
ENV UV_COMPILE_BYTECODE=1 UV_LINK_MODE=copy
WORKDIR /source
RUN python -m venv "$VIRTUAL_ENV" && "$VIRTUAL_ENV/bin/pip" install --no-cache-dir uv==0.14.1
COPY . .

FROM source AS build-cpu
RUN --mount=type=cache,target=/root/.cache/uv \
    uv pip install --torch-backend cpu --constraints constraints.txt ".[docker,kubernetes,s3,servers]"

# PyTorch's default build brings its own CUDA libraries, so the host needs only the driver.
FROM source AS build-cuda
RUN --mount=type=cache,target=/root/.cache/uv \
    uv pip install --constraints constraints.txt ".[docker,kubernetes,s3,servers]"

FROM base AS cuda
# torch.compile needs a compiler.
# hadolint ignore=DL3008
RUN apt-get update && apt-get install --yes --no-install-recommends g++ && rm -rf /var/lib/apt/lists/*
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
COPY --from=build-cuda /opt/t2f /opt/t2f
USER 1000
WORKDIR /home/t2f/work

FROM base AS cpu
COPY --from=build-cpu /opt/t2f /opt/t2f
USER 1000
WORKDIR /home/t2f/work
