# One cell as it is usually built. BASE has a glibc and a Python, as a python:slim image does.
ARG BASE
FROM ${BASE}
COPY uv certificates.pem /tools/
ARG UV_DEFAULT_INDEX
ARG TORCH
ARG AS_OF
RUN export SSL_CERT_FILE=/tools/certificates.pem UV_NO_CACHE=1 \
    && /tools/uv venv --quiet /venv \
    && /tools/uv pip install --quiet --python /venv --exclude-newer "${AS_OF}" \
        "torch==${TORCH}" numpy setuptools
ENV PATH=/venv/bin:${PATH}
