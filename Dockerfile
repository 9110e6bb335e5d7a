# One image for the API and the worker. PyTorch's Linux wheel brings its own CUDA libraries,
# which need NVIDIA driver 580 or later on the host, and a GPU of compute capability 7.5 or later.
FROM python:3.12-slim

ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PYTHONUNBUFFERED=1
WORKDIR /src

# PyTorch is gigabytes, so it gets a layer that a change of the source leaves alone.
COPY constraints.txt ./
RUN pip install --requirement constraints.txt

COPY pyproject.toml README.md LICENSE ./
COPY examples/traffic examples/traffic
COPY lipclient lipclient
COPY lipcore lipcore
COPY service service
COPY worker worker
RUN pip install --constraint constraints.txt . \
    && useradd --uid 10001 --create-home lipserve \
    && install --directory --owner lipserve --group lipserve /data

USER 10001
WORKDIR /data
ENV LIPSERVE_DATA_DIR=/data LIPSERVE_HOST=0.0.0.0 LIPSERVE_PORT=8000
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s CMD ["python", "-m", "service.probe"]
CMD ["lipserve", "serve"]
