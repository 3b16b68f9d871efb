# From the repository's root: docker build --file deploy/image/Dockerfile --tag hedgerow .
FROM python:3.11-slim AS base
# numba keys its cache by CPU. Generic code is found again on every machine of the image's architecture.
ENV PATH=/opt/hedgerow/bin:$PATH NUMBA_CPU_NAME=generic

FROM base AS build
# For example "[avro]".
ARG EXTRAS=""
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY worker worker
RUN python -m venv --without-pip /opt/hedgerow \
    && pip --python /opt/hedgerow/bin/python install --no-cache-dir ".${EXTRAS}"
COPY deploy/image/compile_rules.py ./
RUN NUMBA_CACHE_DIR=/opt/hedgerow/compiled python compile_rules.py && chmod -R a+rX /opt/hedgerow/compiled

FROM base
COPY --from=build /opt/hedgerow /opt/hedgerow
COPY deploy/image/entrypoint /opt/hedgerow/entrypoint
ENV NUMBA_CACHE_DIR=/tmp/numba HEDGEROW_LISTEN=0.0.0.0:9464
USER 10001:10001
EXPOSE 9464
HEALTHCHECK --interval=15s --start-period=60s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1:9464'); c.request('GET', '/healthz'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["/bin/sh", "/opt/hedgerow/entrypoint"]
CMD ["run"]
