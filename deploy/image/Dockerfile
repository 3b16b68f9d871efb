# From the repository's root: docker build --file deploy/image/Dockerfile --tag hedgerow .
FROM python:3.11-slim AS base
ENV PATH=/opt/hedgerow/bin:$PATH

FROM base AS build
RUN apt-get update && apt-get install --yes --no-install-recommends gcc libc6-dev
# For example "[avro]".
ARG EXTRAS=""
# Further packages, such as the one that `oauth_cb` needs.
ARG PACKAGES=""
WORKDIR /source
COPY pyproject.toml setup.py README.md LICENSE ./
COPY worker worker
RUN python -m venv --without-pip /opt/hedgerow \
    && pip --python /opt/hedgerow/bin/python install --no-cache-dir ".${EXTRAS}" ${PACKAGES}
# An install falls back on the interpreted engine. An image must not.
RUN python -c "from hedgerow.native import slowness; raise SystemExit(slowness())"

FROM base
COPY --from=build /opt/hedgerow /opt/hedgerow
ENV HEDGEROW_LISTEN=0.0.0.0:9464
# The scratch file goes here. A volume is on disk, and is writable even where the rest is not.
VOLUME /tmp
USER 10001:10001
EXPOSE 9464
HEALTHCHECK --interval=15s --start-period=15s \
    CMD ["python", "-c", "import http.client as h, os; c = h.HTTPConnection(os.environ['HEDGEROW_LISTEN']); c.request('GET', '/healthz'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["hedgerow"]
CMD ["run"]
