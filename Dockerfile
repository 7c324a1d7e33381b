# Any Debian-like image with Python 3.11 or later and its venv module will do.
ARG BASE=python:3.11-slim

FROM ${BASE} AS runtime
# LightGBM needs OpenMP's library.
RUN apt-get update && apt-get install --yes --no-install-recommends libgomp1 \
    && rm -r /var/lib/apt/lists/*
# The base image has no bytecode for the standard library, and the service's user may not write any.
# Every child process would compile it again.
RUN python3 -c "import compileall, re, sys, sysconfig; sys.exit(not compileall.compile_dir( \
    sysconfig.get_path('stdlib'), quiet=1, rx=re.compile('/(tests?|site-packages|idlelib|lib2to3)/')))"

FROM runtime AS build
# Empty for an image without pretrained text encoders.
ARG EXTRAS=text
RUN apt-get update && apt-get install --yes --no-install-recommends binutils
RUN python3 -m venv /opt/uv && /opt/uv/bin/pip install --no-cache-dir uv
ENV PATH=/opt/uv/bin:$PATH \
    UV_PROJECT_ENVIRONMENT=/opt/jointfit \
    UV_PYTHON_DOWNLOADS=never \
    UV_NO_CACHE=1
WORKDIR /src
# The dependencies come first, so that a change to the code does not download them again.
COPY pyproject.toml uv.lock ./
RUN uv sync --frozen --no-default-groups ${EXTRAS:+--extra $EXTRAS} --no-install-project
COPY . .
RUN uv sync --frozen --no-default-groups ${EXTRAS:+--extra $EXTRAS} --no-editable \
    && /opt/jointfit/bin/python docker/slim.py

FROM runtime
RUN useradd --uid 10001 --create-home jointfit && install -d -o jointfit /data
COPY --from=build /opt/jointfit /opt/jointfit
ENV PATH=/opt/jointfit/bin:$PATH \
    JOINTFIT_DATA_DIR=/data
USER 10001
WORKDIR /home/jointfit
EXPOSE 8000
CMD ["jointfit", "serve", "--host", "0.0.0.0"]
