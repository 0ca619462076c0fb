FROM python:3.14-slim
# Kernels are compiled now. `generic` runs on every processor of the architecture that is built
# for; `x86-64-v3` is faster, and needs AVX2.
ARG CPU=generic
ENV NUMBA_CACHE_DIR=/opt/kernels NUMBA_CPU_NAME=$CPU NUMBA_CPU_FEATURES=""
RUN --mount=target=/source pip install --no-cache-dir -c /source/constraints.txt /source \
    && python -m intarsia_gateway.server.warm_up \
    && install -d -o 10001 -g 10001 /data
# Only /data and /tmp are written to. The models and their prepared graphs go to XDG_CACHE_HOME.
ENV NUMBA_CACHE_LOCATOR_CLASSES=intarsia.compute.kernel_cache.Prebuilt \
    HOME=/tmp XDG_CACHE_HOME=/data/cache \
    INTARSIA_DATA=/data INTARSIA_HOST=0.0.0.0 INTARSIA_MACHINE=container
USER 10001:10001
EXPOSE 8080 50051
ENTRYPOINT ["intarsia"]
CMD ["serve"]
