FROM python:3.13-slim
# `[semantic]` adds PyTorch and the models' library.
ARG EXTRAS=""
# Kernels are compiled now, for any processor of this level. On Arm, use `generic`.
ARG CPU=x86-64-v3
ENV NUMBA_CACHE_DIR=/opt/kernels NUMBA_CPU_NAME=$CPU NUMBA_CPU_FEATURES=""
RUN --mount=target=/source pip install --no-cache-dir "/source$EXTRAS" \
    && python -m intarsia.warm_up \
    && install -d -o 10001 -g 10001 /data
ENV NUMBA_CACHE_LOCATOR_CLASSES=intarsia.kernel_cache.Prebuilt \
    HOME=/tmp INTARSIA_DATA=/data INTARSIA_HOST=0.0.0.0 INTARSIA_MACHINE=container
USER 10001:10001
EXPOSE 8080 50051
ENTRYPOINT ["intarsia"]
CMD ["serve"]
