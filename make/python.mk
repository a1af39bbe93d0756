.PHONY: test-python pytest-newest pytest-oldest bench-python

# RATELIMIT_MODULE=path tests that library, and builds none.
PYTHON_MODULE = RATELIMIT_MODULE="$(or $(RATELIMIT_MODULE),$(LIBRARY))"

# These run the copies that scripts/setup.sh builds and installs, not the checkout's source.
test-python: $(if $(RATELIMIT_MODULE),,build)
	@$(SETUP) build redis python oldest_python
	@$(MAKE) --no-print-directory --jobs 2 pytest-newest pytest-oldest

pytest-newest:
	$(PYTHON_MODULE) "$(TOOLS)/venv/bin/pytest" --quiet clients/python

# test_receipts.py does not use the package, so once is enough.
pytest-oldest:
	$(PYTHON_MODULE) FIRST_PORT=12000 "$(TOOLS)/venv-oldest/bin/pytest" --quiet clients/python \
	  --ignore clients/python/tests/test_receipts.py

bench-python: $(if $(RATELIMIT_MODULE),,build)
	@$(SETUP) redis python
	@$(PYTHON_MODULE) PYTHONPATH=clients/python/tests "$(TOOLS)/venv/bin/python" clients/python/bench.py
