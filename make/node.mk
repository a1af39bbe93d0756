##@ The Node package

.PHONY: node-client lint-node test-node bench-node

node-client:
	@$(SETUP) node
	npm --prefix clients/node run --silent build

lint-node: node-client ## runs eslint and tsc on the package
	@$(SETUP) shellcheck
	npm --prefix clients/node run --silent lint
	shellcheck clients/node/test/run.sh

test-node: $(MODULE) ## installs the package outside the checkout, and tests that copy
	@$(SETUP) redis node
	$(WITH_MODULE) clients/node/test/run.sh --test --test-concurrency 3 --test-reporter spec --test-timeout 300000 \
	  $(notdir $(wildcard clients/node/test/*.test.js))

bench-node: $(MODULE) ## measures it beside rate-limiter-flexible
	@$(SETUP) redis node
	@$(WITH_MODULE) clients/node/test/run.sh dist/bench.js
