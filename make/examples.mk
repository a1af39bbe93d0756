##@ The examples

RELAY_VENV := $(TOOLS)/relay-venv/bin
PROMTOOL := $(TOOLS)/prometheus/usr/bin/promtool

.PHONY: lint-examples test-examples test-relay bench-nginx

lint-examples: node-client ## lints their shell, Lua, TypeScript and Prometheus rules, and checks the relay's types
	@$(SETUP) shellcheck luacheck prometheus relay
	shellcheck examples/*/*.sh tests/examples/*.sh
	luacheck --quiet --std ngx_lua examples/nginx
	luacheck --quiet --std lua51 examples/prometheus --read-globals redis
	"$(PROMTOOL)" check config --lint-fatal examples/prometheus/prometheus.yml
	npm --prefix examples/node run --silent lint
	"$(RELAY_VENV)/mypy" --strict --cache-dir "$(TARGET)/mypy-relay" examples/relay/*.py

test-examples: node-client ## runs them against real servers, nginx and Prometheus
	@$(SETUP) build redis nginx node_exporter prometheus python
	"$(PROMTOOL)" test rules tests/examples/alerts_test.yml
	npm --prefix examples/node run --silent build
	cargo build --locked --example workers
	cargo test --locked --test examples

test-relay: $(MODULE) ## runs the relay against real servers and RabbitMQ
	@$(SETUP) redis rabbitmq relay
	$(WITH_MODULE) "$(RELAY_VENV)/pytest" examples/relay/tests

bench-nginx: build ## measures nginx with and without its cache of refusals
	@$(SETUP) redis nginx wrk
	@scripts/bench-nginx.sh "$(LIBRARY)"
