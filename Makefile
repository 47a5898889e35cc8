PYTHON ?= python3
BIN := .venv/bin
DEMO_MOLECULES ?= 12
BENCHMARKS ?= $(filter-out harness,$(basename $(notdir $(sort $(wildcard benchmarks/*.py)))))

.PHONY: install demo test test-slow lint bench mini

install: .venv/installed
	$(BIN)/edbench install-psi4

.venv/installed: setup.cfg constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/edbench build examples/molecules.smi --limit $(DEMO_MOLECULES) --out demo/release
	$(BIN)/python examples/every_task.py demo/release
	$(BIN)/edbench train composition ed5-ec --release mini --out demo/composition --overwrite
	$(BIN)/edbench score ed5-ec demo/composition/predictions.parquet --release mini
	$(BIN)/edbench submit ed5-ec demo/composition/predictions.parquet --release mini --name demo --track structure --data demo/board

test: install
	$(BIN)/pytest

test-slow: install
	$(BIN)/pytest -m slow

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	failed=; for name in $(BENCHMARKS); do \
		EDBENCH_SAVE_FIGURES=1 $(BIN)/python benchmarks/$$name.py || failed="$$failed $$name"; done; \
		test -z "$$failed" || { echo "Failed:$$failed"; exit 1; }

mini: install
	$(BIN)/python -m edbench_builders.mini build/mini edbench_datasets/data/mini
