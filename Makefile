PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: demo setup compiled test test-fast lint bench

demo: setup
	@$(BIN)/windowshop demo

setup: $(INSTALLED)

$(INSTALLED): pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable '.[dev]'
	touch $@

# Once, and not in each process of the tests: the bytecode, which Python may be told not to keep, and the kernels.
compiled: setup
	$(BIN)/python -m compileall -q models pipelines storage tests/support
	$(BIN)/python -m windowshop.models.recommenders.blend.warm_up

# Three workers keep two cores busy, since many tests wait for a server.
test: compiled
	$(BIN)/python -m pytest -n 3 --dist loadfile --no-loadscope-reorder

test-fast: setup
	$(BIN)/python -m pytest -n 2 tests/unit

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# DATA holds diginetica/, cellphones/ and hm/. ARGS passes on more, such as "--only bert_vs_plain".
bench: setup
	@$(BIN)/python benchmarks/bench.py --data "$(DATA)" $(ARGS)
