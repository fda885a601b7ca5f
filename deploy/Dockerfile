# From the repository's root:
#   docker build -f deploy/Dockerfile --build-arg EXTRAS=embeddings,media -t scoregate .
FROM python:3.12-slim-bookworm AS build
ARG EXTRAS=""
ENV UV_PROJECT_ENVIRONMENT=/opt/scoregate UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1 UV_PYTHON_DOWNLOADS=never
RUN pip install --no-cache-dir uv==0.13.15
WORKDIR /src
# The dependencies first, so that a change to the source does not install them again.
COPY pyproject.toml uv.lock ./
RUN uv sync --frozen --no-dev --no-install-project --extra=postgres ${EXTRAS:+"--extra=$EXTRAS"}
COPY README.md ./
COPY gateway gateway
RUN uv sync --frozen --no-dev --no-editable --extra=postgres ${EXTRAS:+"--extra=$EXTRAS"}

FROM python:3.12-slim-bookworm
RUN useradd --uid 10001 --user-group --home-dir /data --no-create-home scoregate \
    && install -d -o scoregate -g scoregate -m 0700 /data /models
COPY --from=build /opt/scoregate /opt/scoregate
ENV PATH=/opt/scoregate/bin:$PATH \
    HF_HOME=/models \
    SCOREGATE_HOST=0.0.0.0 \
    SCOREGATE_CONFIG=/etc/scoregate/policy.yaml \
    SCOREGATE_DATA_DIR=/data
USER 10001:10001
WORKDIR /data
EXPOSE 8080 8081
# http.client, unlike urllib, takes no notice of HTTP_PROXY.
HEALTHCHECK --interval=15s --timeout=5s --start-period=60s CMD ["python", "-c", "import http.client as h, os; c = h.HTTPConnection('127.0.0.1', int(os.environ.get('SCOREGATE_CONSOLE_PORT', 8081))); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["scoregate"]
CMD ["run"]
