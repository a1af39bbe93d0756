# Each product's targets are in its own file under make/. `make help` lists them.

PORT ?= 6379
PREFIX ?= /usr/local

# Where scripts/setup.sh puts the servers and tools that it fetches.
export TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/redis-ratelimit
export PATH := $(TOOLS)/bin:$(PATH)

TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
LIBRARY := $(TARGET)/release/libratelimit.$(if $(filter Darwin,$(shell uname)),dylib,so)
SETUP := scripts/setup.sh

# The clients and examples run on the release build. RATELIMIT_MODULE=path runs them on that library, and builds none.
MODULE := $(if $(RATELIMIT_MODULE),,build)
WITH_MODULE := RATELIMIT_MODULE="$(or $(RATELIMIT_MODULE),$(LIBRARY))"

.DEFAULT_GOAL := build
.PHONY: help lint lint-rust lint-scripts

##@ Everything

help: ## lists these targets
	@awk -F ':.*## ' '/^##@/ { print "\n" substr($$0, 5) } NF == 2 && /^[a-z]/ { printf "  %-20s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

lint: lint-rust lint-scripts lint-python lint-node lint-examples ## runs every formatter, linter and type checker

lint-rust: ## runs rustfmt and clippy on every crate, and needs no other language
	@$(SETUP) build clippy cxx
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets --test '*' --bench '*' -- -D warnings

lint-scripts: ## lints the shell scripts and the Lua of the benchmarks and the demo
	@$(SETUP) shellcheck luacheck
	shellcheck .ci/run $$(find scripts -name "*.sh")
	luacheck --quiet --std lua51 benches rlctl/demo --read-globals redis struct KEYS ARGV

include $(addprefix make/,module.mk rlctl.mk python.mk node.mk examples.mk packages.mk)
