# Any image with Python 3.11+ as `python3`, its venv module, and `useradd`.
ARG BASE_IMAGE=docker.io/library/python:3.11-slim

FROM ${BASE_IMAGE} AS build
COPY . /src
RUN python3 -m venv /opt/sessiongate \
    && /opt/sessiongate/bin/pip install --no-cache-dir --constraint /src/constraints.txt '/src[postgres,jwt,agents]'

FROM ${BASE_IMAGE}
RUN useradd --uid 10001 --user-group --no-create-home --shell /usr/sbin/nologin sessiongate \
    && install -d -o sessiongate -g sessiongate -m 0700 /data
COPY --from=build /opt/sessiongate /opt/sessiongate
ENV PATH=/opt/sessiongate/bin:$PATH \
    SESSIONGATE_DATA=/data \
    SESSIONGATE_HOST=0.0.0.0 \
    SESSIONGATE_PORT=8765
# By number, so that an orchestrator can tell that it is not root.
USER 10001:10001
VOLUME /data
EXPOSE 8765
HEALTHCHECK --interval=15s --timeout=5s --start-period=30s \
    CMD ["python3", "-c", "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['SESSIONGATE_PORT']), timeout=4); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
# No shell in between: the gateway itself gets SIGTERM, and finishes its writes.
STOPSIGNAL SIGTERM
ENTRYPOINT ["sessiongate"]
CMD ["serve"]
