##@ The Python package

VENV := $(TOOLS)/venv/bin
RECEIPTS := clients/python/tests/test_receipts.py

.PHONY: lint-python test-python pytest-newest pytest-oldest pytest-receipts bench-python

lint-python: ## runs ruff on all the Python, and mypy on the package
	@$(SETUP) python
	"$(VENV)/ruff" check --quiet
	"$(VENV)/ruff" format --quiet --diff
	"$(VENV)/mypy" --strict --cache-dir "$(TARGET)/mypy" clients/python/src clients/python/bench.py examples/python

test-python: $(MODULE) ## installs the package, and tests that copy on the oldest and the newest redis-py
	@$(SETUP) build redis python oldest_python
	@$(MAKE) --no-print-directory --jobs 3 pytest-newest pytest-oldest pytest-receipts

# These mostly wait for servers, so they run side by side.
pytest-newest:
	$(WITH_MODULE) "$(VENV)/pytest" --quiet clients/python --ignore $(RECEIPTS)

pytest-oldest:
	$(WITH_MODULE) "$(TOOLS)/venv-oldest/bin/pytest" --quiet clients/python --ignore $(RECEIPTS)

# It does not use the package, so once is enough.
pytest-receipts:
	$(WITH_MODULE) "$(VENV)/pytest" --quiet $(RECEIPTS)

bench-python: $(MODULE) ## measures it beside limits
	@$(SETUP) redis python
	@$(WITH_MODULE) PYTHONPATH=tests/support "$(VENV)/python" clients/python/bench.py
