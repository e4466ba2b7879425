# A server for saved models, without torch, Dagster or DuckDB. See docs/deploying.md.
FROM python:3.11-slim AS base
RUN apt-get update && apt-get install -y --no-install-recommends liblapack3 && rm -r /var/lib/apt/lists/*

FROM base AS build
RUN apt-get update && apt-get install -y --no-install-recommends binutils
COPY . /source
RUN python /source/deploy/install_serving.py /opt/windowshop

FROM base
COPY --from=build /opt/windowshop /opt/windowshop
ENV PATH=/opt/windowshop/bin:$PATH NUMBA_CACHE_DIR=/var/cache/numba
RUN useradd --uid 10001 --home-dir /data windowshop && install -d -o windowshop /data $NUMBA_CACHE_DIR
USER 10001
WORKDIR /data
RUN python -m windowshop.models.recommenders.blend.warm_up
EXPOSE 8000
HEALTHCHECK --start-period=2m CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000, timeout=5); c.request('GET', '/health'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["windowshop", "serve", "--host", "0.0.0.0"]
