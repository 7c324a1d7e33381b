# Needs only Python 3.11 or later. uv goes into .tools, and the locked environment into .venv.
PYTHON ?= python3
UV := .tools/bin/uv
SYNC := $(UV) sync --quiet --frozen --inexact --compile-bytecode --python $(PYTHON)
BIN := .venv/bin

.PHONY: demo quick test test-oldest lint dev bench

demo: $(UV)
	$(SYNC) --no-dev
	$(BIN)/jointfit demo

# The library alone: no server, database or browser.
quick: dev
	$(BIN)/pytest --numprocesses 2 --dist worksteal tests/library --ignore tests/library/client

# One process more than a small machine has cores, as many tests wait on servers.
test: lint bench
	$(BIN)/pytest --numprocesses 3 --dist worksteal

# The oldest versions that pyproject.toml allows, in an environment of its own.
test-oldest: $(UV)
	$(UV) venv --quiet --clear --python $(PYTHON) .tools/oldest
	$(UV) pip compile --quiet --resolution lowest-direct --all-extras pyproject.toml \
		--no-annotate --python .tools/oldest --output-file .tools/oldest/pins.txt
	$(UV) pip install --quiet --python .tools/oldest --constraints .tools/oldest/pins.txt \
		--editable . --group dev --group bench
	.tools/oldest/bin/pytest --numprocesses 3 --dist worksteal

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

dev: $(UV)
	$(SYNC)

# Installs the peers that benchmarks/ measures against. The tests run each benchmark on tiny data.
bench: $(UV)
	$(SYNC) --group bench

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet "uv>=0.13,<0.14"
