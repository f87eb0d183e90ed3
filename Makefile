# Needs Python 3.11 or later. Pass Snakemake more options with, say, ARGS="--config tune=true".
PYTHON ?= python3
CORES ?= 8
ARGS ?=

BIN := .venv/bin
INSTALLED := .venv/installed
INSTALLED_DEV := .venv/installed-dev
OLDEST := .venv-oldest
NEWEST := .venv-newest
SNAKEMAKE := $(BIN)/snakemake --cores $(CORES)
# A run whose worker crashes would hang if the worker were replaced.
PYTEST := pytest --numprocesses 2 --dist loadfile --max-worker-restart 0

# Snakemake knows the results folder, and prints the headline table when it succeeds.
all: $(INSTALLED)
	$(SNAKEMAKE) $(ARGS)

quick: $(INSTALLED)
	$(SNAKEMAKE) --configfile config.quick.yaml $(ARGS)

extended: $(INSTALLED)
	$(SNAKEMAKE) --configfile config.extended.yaml $(ARGS)

benchmark: $(INSTALLED)
	$(SNAKEMAKE) --configfile config.benchmark.yaml $(ARGS)

test: $(INSTALLED_DEV)
	$(BIN)/$(PYTEST) -m "not long"

# What `make test` leaves out: most cases of the property tests, the docs' examples, whole studies.
test-long: $(INSTALLED_DEV)
	$(BIN)/$(PYTEST) -m long

# The library and the command, on the lowest versions that pyproject.toml allows and on the
# highest. Two versions of Numba would overwrite each other's kernels, so each has its own folder.
test-oldest test-newest: test-%: .venv-%/installed
	NUMBA_CACHE_DIR=$(CURDIR)/$(<D)/kernels $(<D)/bin/$(PYTEST) \
		$(addprefix --ignore=tests/,benchmarks docs study workflow)

test-install:
	PYTHON=$(PYTHON) bash .ci/install-beside-a-model

bench: $(INSTALLED_DEV)
	$(SNAKEMAKE) results/models/heloc/lr.joblib results/models/heloc/rf.joblib
	$(BIN)/python -m benchmarks

lint: $(INSTALLED_DEV)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/snakefmt --check Snakefile workflow/rules
	$(BIN)/snakemake --lint

COMPILE := printf 'hatchling>=1.27\neditables>=0.3\n' | .venv-lock/bin/uv pip compile pyproject.toml - \
	--quiet --no-header --no-annotate
# xgboost asks for NCCL, 300 MB that only training on several GPUs loads.
NO_NCCL := --no-emit-package nvidia-nccl-cu12 --no-emit-package nvidia-nccl-cu13
# One version of each package for every Python, so that all give the same numbers.
EVERYWHERE := --python-version 3.11 --universal --fork-strategy fewest $(NO_NCCL) \
	--overrides .venv-lock/any-numba.txt
AFRESH := --upgrade --only-binary :all: --python-platform linux $(NO_NCCL)

# The first two keep the versions that they hold, as far as pyproject.toml allows, and ignore the
# cap that shap puts on Numba for Intel Macs. The last lets no library hold scikit-learn back.
lock:
	$(PYTHON) -m venv .venv-lock
	.venv-lock/bin/pip install --quiet uv
	printf 'numba\nllvmlite\n' > .venv-lock/any-numba.txt
	$(COMPILE) $(EVERYWHERE) --extra paper --extra dev -o requirements-dev.lock
	$(COMPILE) $(EVERYWHERE) --extra paper --constraints requirements-dev.lock -o requirements.lock
	$(COMPILE) $(AFRESH) --python-version 3.11 --extra test --resolution lowest-direct \
		-o requirements-oldest.lock
	echo scikit-learn > .venv-lock/uncapped.txt
	$(COMPILE) $(AFRESH) --python-version 3.13 --extra test-all --overrides .venv-lock/uncapped.txt \
		-o requirements-newest.lock

define install
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --no-deps $(addprefix -r ,$(filter %.lock,$^))
	$(@D)/bin/pip install --quiet --no-deps --no-build-isolation -e .
	touch $@
endef

$(INSTALLED): requirements.lock requirements-nice.lock pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed. Try: make PYTHON=python3.12")'
	$(install)

$(INSTALLED_DEV): requirements-dev.lock $(INSTALLED)
	$(BIN)/pip install --quiet --no-deps -r $<
	touch $@

$(OLDEST)/installed: requirements-oldest.lock pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info[:2] == (3, 11) or sys.exit("The oldest libraries need Python 3.11. Try: make test-oldest PYTHON=python3.11")'
	$(install)

$(NEWEST)/installed: requirements-newest.lock pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info[:2] == (3, 13) or sys.exit("The newest libraries need Python 3.13. Try: make test-newest PYTHON=python3.13")'
	$(install)

.PHONY: all quick extended benchmark bench lint lock
.PHONY: test test-long test-oldest test-newest test-install
