# From the top of the repository: docker build --file deploy/Dockerfile --tag nitless .
# BASE is any Debian image with `python` 3.11 or newer. Checks and sessions can use its programs.
ARG BASE=python:3.13-slim

FROM $BASE AS build
COPY pyproject.toml README.md LICENSE requirements/server.txt /source/
COPY src /source/src
RUN python -m venv /opt/nitless \
    && /opt/nitless/bin/pip install --no-cache-dir --constraint /source/server.txt '/source[server,cloud]' \
    && /opt/nitless/bin/nitless tools install --to /opt/nitless/tools

FROM $BASE
# The compilers are the type checkers for C, C++ and Java.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        bubblewrap curl default-jdk-headless g++ gcc git libc6-dev openssh-client tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home nitless \
    && install --directory --owner nitless --mode 700 /data
COPY --from=build /opt/nitless /opt/nitless
ENV PATH=/opt/nitless/bin:/opt/nitless/tools/bin:$PATH NITLESS_DATA_DIR=/data NITLESS_LISTEN_HOST=0.0.0.0
USER 10001
VOLUME /data
EXPOSE 8080
HEALTHCHECK --start-period=30s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8080); c.request('GET', '/healthz'); exit(c.getresponse().status != 200)"]
# tini reaps what a stopped git leaves behind.
ENTRYPOINT ["tini", "--", "nitless"]
CMD ["serve"]
