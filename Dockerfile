# Any Debian-like image with Python 3.11 or later and its venv module will do.
ARG BASE=python:3.11-slim

FROM ${BASE} AS build
RUN python3 -m venv /opt/uv && /opt/uv/bin/pip install --no-cache-dir uv
ENV PATH=/opt/uv/bin:$PATH \
    UV_PROJECT_ENVIRONMENT=/opt/jointfit \
    UV_PYTHON_DOWNLOADS=never \
    UV_NO_CACHE=1
WORKDIR /src
# The dependencies come first, so that a change to the code keeps their layer.
COPY pyproject.toml uv.lock ./
RUN uv sync --frozen --no-default-groups --extra text --no-install-project \
    && cd /opt/jointfit/lib/python3*/site-packages \
    && find pandas pyarrow scipy sklearn -type d -name tests -prune -exec rm -r {} + \
    && rm -r pyarrow/include
COPY . .
RUN uv sync --frozen --no-default-groups --extra text --no-editable --compile-bytecode

FROM ${BASE}
RUN useradd --uid 10001 --create-home jointfit && install -d -o jointfit /data
COPY --from=build /opt/jointfit /opt/jointfit
ENV PATH=/opt/jointfit/bin:$PATH \
    JOINTFIT_DATA_DIR=/data
USER 10001
WORKDIR /home/jointfit
EXPOSE 8000
CMD ["jointfit", "serve", "--host", "0.0.0.0"]
