PORT ?= 6379

# Where scripts/setup.sh puts the servers and tools that it fetches.
export TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/redis-ratelimit
export PATH := $(TOOLS)/bin:$(PATH)

TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
LIBRARY := $(TARGET)/release/libratelimit.$(if $(filter Darwin,$(shell uname)),dylib,so)
SERVERS := redis-7.0/bin/redis-server redis-8.8/bin/redis-server valkey-9.1/bin/valkey-server
SETUP := scripts/setup.sh

.PHONY: build run demo test test-servers lint

build:
	@$(SETUP) build
	cargo build --release --locked

run: build
	@$(SETUP) redis zones
	@exec scripts/serve.sh "$(LIBRARY)" "$(PORT)"

demo: build
	@$(SETUP) redis
	@scripts/demo.sh "$(LIBRARY)"

# The server tests load the debug build here, which also checks for overflow.
test:
	@$(SETUP) build redis zones
	cargo test --locked

# One release build, on every supported server, in both protocols.
test-servers: build
	@$(SETUP) servers zones
	set -e; for server in $(SERVERS); do for protocol in 2 3; do \
	  echo "== $$server, RESP$$protocol"; \
	  RATELIMIT_MODULE="$(LIBRARY)" REDIS_SERVER="$(TOOLS)/$$server" RESP=$$protocol \
	    cargo test --locked --quiet --test server; \
	done; done

lint:
	@$(SETUP) build lint
	cargo fmt --check
	cargo clippy --locked --all-targets --test '*' -- -D warnings
	shellcheck .ci/run scripts/*.sh
