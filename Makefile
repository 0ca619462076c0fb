PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: serve test test-slow test-models lint protos elasticsearch bench

# With no DIR, the sample photos are served from a store of their own.
serve: .venv/core
	$(BIN)/intarsia serve $(if $(DIR),"$(patsubst ~/%,$(HOME)/%,$(DIR))",--samples --data .venv/samples) $(ARGS)

test: .venv/dev
	$(BIN)/pytest -q -n 2 -m "not slow and not model"

test-slow: .venv/dev
	$(BIN)/pytest -q -m "slow and not model"

test-models: .venv/dev
	$(BIN)/pytest -q -m model

lint: .venv/dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

protos: .venv/dev
	$(BIN)/python scripts/generate_protos.py

elasticsearch:
	$(PYTHON) scripts/elasticsearch_server.py $(ARGS)

bench: .venv/bench
	$(BIN)/python benchmarks/run.py $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/core: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet -c constraints.txt -e .
	touch $@

.venv/dev .venv/bench: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet -c constraints.txt -e ".[$(@F)]"
	touch $@ .venv/core
