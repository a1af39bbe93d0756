##@ The Python package

VENV := $(TOOLS)/venv/bin

.PHONY: lint-python test-python pytest-newest pytest-oldest bench-python

lint-python: ## runs ruff on all the Python, and mypy on the package
	@$(SETUP) python
	"$(VENV)/ruff" check --quiet
	"$(VENV)/ruff" format --quiet --diff
	"$(VENV)/mypy" --strict --cache-dir "$(TARGET)/mypy" clients/python/src clients/python/bench.py examples/python

test-python: $(MODULE) ## installs the package, and tests that copy on the oldest and the newest redis-py
	@$(SETUP) build redis python oldest_python
	@$(MAKE) --no-print-directory --jobs 2 pytest-newest pytest-oldest

pytest-newest:
	$(WITH_MODULE) "$(VENV)/pytest" --quiet clients/python

# test_receipts.py does not use the package, so once is enough.
pytest-oldest:
	$(WITH_MODULE) FIRST_PORT=12000 "$(TOOLS)/venv-oldest/bin/pytest" --quiet clients/python \
	  --ignore clients/python/tests/test_receipts.py

bench-python: $(MODULE) ## measures it beside limits
	@$(SETUP) redis python
	@$(WITH_MODULE) PYTHONPATH=tests/support "$(VENV)/python" clients/python/bench.py
