FROM python:3.11.14-slim-bookworm

# Kernels built for the build machine's own processor would be compiled again on any other.
ENV NUMBA_CPU_NAME=generic \
    NUMBA_CACHE_DIR=/tmp/kernels \
    MPLCONFIGDIR=/tmp/matplotlib \
    PEHRA_STATE_DIR=/var/lib/pehra \
    PEHRA_METRICS__HOST=0.0.0.0

COPY . /src
RUN pip install --no-cache-dir /src \
    && NUMBA_CACHE_DIR=/opt/kernels python -c \
        "from pehra.replay.precompile import precompile; from pehra.settings import Settings; precompile(Settings(), True)" \
    && chmod -R a+rX /opt/kernels \
    && useradd --uid 10001 pehra \
    && install -d -o pehra /var/lib/pehra

USER 10001
WORKDIR /var/lib/pehra
EXPOSE 8080 9464 9465 9467
# numba reads only a cache that it could write to, and the root may be read-only.
ENTRYPOINT ["sh", "-c", "cp -R /opt/kernels/. $NUMBA_CACHE_DIR && exec pehra \"$@\"", "pehra"]
CMD ["--help"]
