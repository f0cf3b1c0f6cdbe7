PYTHON_VERSION := $(shell cat .python-version)
# uv finds the interpreters that it installed, which need not be on PATH.
PYTHON ?= $(shell command -v python$(PYTHON_VERSION) || uv python find $(PYTHON_VERSION) 2> /dev/null || echo python3)
BIN := .venv/bin
READY := .venv/.installed

.PHONY: run test lint install pins

run: $(READY)  ## analyse the simulated cohort
	$(BIN)/halx run config/config.yaml

test: $(READY)
	$(BIN)/pytest -ra --numprocesses auto --dist loadfile

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/snakefmt --check Snakefile workflow
	$(BIN)/snakemake --lint
	$(BIN)/mypy

install: $(READY)

$(READY): pyproject.toml envs/requirements.txt .python-version
	@$(PYTHON) -V 2> /dev/null | grep -qF 'Python $(PYTHON_VERSION).' || { echo 'halx needs Python $(PYTHON_VERSION): run `uv python install $(PYTHON_VERSION)`, or get it from python.org or conda-forge, then run make again.' >&2; exit 1; }
	$(PYTHON) -m venv --clear .venv
	@echo 'Installing halx and its libraries into .venv, which takes a minute or two.'
	$(BIN)/python -m pip install --quiet --constraint envs/requirements.txt --editable '.[dev]'
	touch $@

# Pins each library's latest release, after a change to pyproject.toml's dependencies. Needs uv.
COMPILE := uv pip compile pyproject.toml --quiet --python-version $(PYTHON_VERSION) --no-header --no-annotate
ADD_MARKERS := sed -E -e "s/^opentsne==[^ ]*/& ; platform_machine != 'aarch64'/" \
	-e "s/^snakemake-executor-plugin-slurm[a-z-]*==[^ ]*/& ; sys_platform == 'linux'/"
pins:
	$(COMPILE) --extra dev | $(ADD_MARKERS) > envs/pins && mv envs/pins envs/requirements.txt
	printf '%s\n' '# Written by `make pins`.' 'channels:' '  - conda-forge' 'dependencies:' '  - python=$(PYTHON_VERSION)' \
		'  - immutables  # PyPI has no wheel for this Python' '  - pip' '  - pip:' > envs/halx.yaml
	$(COMPILE) --extra anndata --extra paper --constraint envs/requirements.txt | grep -v '^immutables==' | $(ADD_MARKERS) | sed 's/^/      - /' >> envs/halx.yaml
