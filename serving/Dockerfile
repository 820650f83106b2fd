# The server. It also runs the resizer, and a small shop's builds.
# From the repository's root: docker build -f serving/Dockerfile .
FROM python:3.11-slim-bookworm AS build
RUN pip install --no-cache-dir uv==0.14.0 && python -m venv /opt/abo
ENV UV_PROJECT_ENVIRONMENT=/opt/abo UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1 UV_NO_EDITABLE=1
WORKDIR /source
COPY . .
RUN uv sync --locked --inexact --no-dev --extra gcp --extra live

FROM python:3.11-slim-bookworm
COPY --from=build /opt/abo /opt/abo
ENV PATH=/opt/abo/bin:$PATH HOME=/tmp NUMBA_CACHE_DIR=/tmp/kernels PYTHONUNBUFFERED=1
USER 10001:10001
WORKDIR /tmp
EXPOSE 8000
ENTRYPOINT ["abo"]
CMD ["serve", "--host=0.0.0.0", "--port=8000"]
