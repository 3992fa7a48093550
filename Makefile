PYTHON ?= python3
VENV ?= .venv
DEMO ?= ballet-demo
BIN := $(VENV)/bin
PINS ?= template/constraints.txt
MIN_PYTHON := 3.15
VERSION_CHECK := import sys; sys.exit(sys.version_info < tuple(map(int, "$(MIN_PYTHON)".split("."))))
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --only-binary :all: -c $(PINS)

.PHONY: install dev tools demo test lint layout types imports manual check-install

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml $(PINS)
	@$(PYTHON) -c '$(VERSION_CHECK)' || { echo "Ballet needs Python $(MIN_PYTHON) or later, but $(PYTHON) is \
	$$($(PYTHON) --version 2>&1). Name another one: make $(MAKECMDGOALS) PYTHON=python$(MIN_PYTHON)" >&2; exit 1; }
	@$(BIN)/python -c '$(VERSION_CHECK)' 2>/dev/null || $(PYTHON) -m venv $(if $(wildcard $(VENV)/pyvenv.cfg),--clear) $(VENV)
	$(INSTALL) -e '.[site]'
	touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(INSTALL) -e '.[eda,learn,app,site,notebook,dask,delta,s3,docs,dev]'
	touch $@ $(VENV)/.installed-docs

dev: $(VENV)/.installed-dev

tools:
	bash .ci/tools

check-install:
	PYTHON=$(PYTHON) bash .ci/check-install

# An earlier demo may contain your experiments, so each run gets its own directory.
demo: install
	@dir=$(DEMO); n=1; while [ -e "$$dir" ]; do n=$$((n + 1)); dir=$(DEMO)-$$n; done; $(BIN)/ballet demo "$$dir"

test: dev tools
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal -q

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

# mypy and import-linter cannot follow the package-dir mapping, so they read a copy laid out as installed.
layout:
	rm -rf build/layout/ballet && mkdir -p build/layout
	cp -rp ballet build/layout/ && cp -rp ci github_app template build/layout/ballet/
	rm -rf build/layout/ballet/template/*/ build/layout/ballet/demo/proposals

types: dev layout
	cd build/layout && $(abspath $(BIN))/mypy --config-file ../../pyproject.toml -p ballet

$(VENV)/.installed-docs: $(VENV)/.installed
	$(INSTALL) -e '.[docs]'
	touch $@

manual: $(VENV)/.installed-docs layout
	$(BIN)/python .ci/manual

imports: dev layout
	cd build/layout && $(abspath $(BIN))/lint-imports ../../pyproject.toml
