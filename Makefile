# Needs Python 3.11 or later. Pass Snakemake more options with, say, ARGS="--config tune=true".
PYTHON ?= python3
CORES ?= 8
ARGS ?=

BIN := .venv/bin
INSTALLED := .venv/installed
SNAKEMAKE := $(BIN)/snakemake --cores $(CORES)

# Snakemake knows the results folder, and prints the headline table when it succeeds.
all: $(INSTALLED)
	$(SNAKEMAKE) $(ARGS)

quick: $(INSTALLED)
	$(SNAKEMAKE) --configfile config.quick.yaml $(ARGS)

extended: $(INSTALLED)
	$(SNAKEMAKE) --configfile config.extended.yaml $(ARGS)

test: $(INSTALLED)
	$(BIN)/pytest --numprocesses 2 --dist loadfile

bench: $(INSTALLED)
	$(SNAKEMAKE) results/models/heloc/lr.joblib results/models/heloc/rf.joblib
	$(BIN)/python -m benchmarks

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/snakefmt --check Snakefile workflow/rules

# One version of each package for every Python, so that all give the same numbers. xgboost asks
# for NCCL, 300 MB that only training on several GPUs loads.
lock:
	$(PYTHON) -m venv .venv-lock
	.venv-lock/bin/pip install --quiet uv
	printf 'hatchling\neditables\n' | .venv-lock/bin/uv pip compile pyproject.toml - --quiet \
		--extra paper --extra dev --universal --python-version 3.11 --fork-strategy fewest \
		--no-emit-package nvidia-nccl-cu12 --no-header --no-annotate -o requirements.lock

$(INSTALLED): requirements.lock pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed. Try: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-deps -r requirements.lock
	$(BIN)/pip install --quiet --no-deps --no-build-isolation -e .
	touch $@

.PHONY: all quick extended test bench lint lock
