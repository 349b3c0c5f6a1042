# The three services in one image, for sites whose pods cannot reach a package index.
#   buildah build --tag registry.example.org/metalwake:0.1.0 .
ARG BASE=docker.io/library/python:3.11-slim-bookworm
FROM $BASE

ARG PIP_INDEX_URL
COPY services/requirements/*.txt /opt/metalwake/requirements/
RUN cd /opt/metalwake/requirements && python -m pip install --no-cache-dir --require-hashes --only-binary=:all: \
    --no-deps --target /opt/metalwake/lib -r autoscaler.txt -r exporter.txt -r gpu-health.txt

COPY plugins/module_utils /opt/metalwake/code/ansible_collections/metalwake/k8s/plugins/module_utils
COPY services /opt/metalwake/code/ansible_collections/metalwake/k8s/services
RUN python -m compileall -q /opt/metalwake/code

ENV PYTHONPATH=/opt/metalwake/code:/opt/metalwake/lib
USER 1000:1000
