##@ The module

FUZZ_SECONDS ?= 120
SERVERS := redis-7.0/bin/redis-server redis-8.8/bin/redis-server valkey-9.1/bin/valkey-server

.PHONY: build run demo pictures test test-servers test-model fuzz soak memcheck

build: ## builds the release library
	@$(SETUP) build
	cargo build --release --locked

run: build ## serves it on loopback, at PORT
	@$(SETUP) redis zones
	@exec scripts/serve.sh "$(LIBRARY)" "$(PORT)"

demo: build ## shows each limiter allowing and refusing
	@$(SETUP) redis
	@scripts/demo.sh "$(LIBRARY)"

pictures: ## draws the manual's pictures; with CHECK=1, fails if they are out of date
	@$(SETUP) build redis
	cargo test --locked --quiet --test pictures

test: ## runs the tests on a debug build, which also checks for overflow
	@$(SETUP) build redis zones
	cargo test --locked

test-servers: build ## runs the server tests in both protocols, and the survival tests in RESP3, on each supported server
	@$(SETUP) servers zones
	set -e; export RATELIMIT_MODULE="$(LIBRARY)"; for server in $(SERVERS); do \
	  echo "== $$server"; export REDIS_SERVER="$(TOOLS)/$$server"; \
	  RESP=2 cargo test --locked --quiet --test server; \
	  RESP=3 cargo test --locked --quiet --test server --test survival; \
	done
	RATELIMIT_MODULE="$(LIBRARY)" cargo test --locked --quiet --test versions

test-model: ## runs the model and the laws on new cases, or on those of SEED
	@$(SETUP) build redis zones
	@seed=$(or $(SEED),$$(od -An -N4 -tu4 /dev/urandom | tr -d ' ')); \
	  echo "To try these cases again: make test-model SEED=$$seed"; \
	  PROPTEST_RNG_SEED=$$seed cargo test --locked --test model

# Sanitizers need nightly Rust, and the code under these targets has no `unsafe`.
fuzz: ## fuzzes the parsers and the stored bytes, each target for FUZZ_SECONDS
	@$(SETUP) build zones cxx fuzz
	set -e; for target in $$(cargo fuzz list); do \
	  cargo fuzz run --sanitizer none --debug-assertions --codegen-units 16 $$target -- \
	    -dict=fuzz/words.dict -timeout=10 -max_total_time=$(FUZZ_SECONDS); \
	done

soak: build ## makes ten million calls, half of them mistyped, and checks that memory returns
	@$(SETUP) redis zones
	RATELIMIT_MODULE="$(LIBRARY)" cargo test --locked --test soak memory -- --nocapture

memcheck: build ## runs such calls, BLOCK, CONFIG SET and an unload under valgrind
	@$(SETUP) redis zones valgrind
	RATELIMIT_MODULE="$(LIBRARY)" cargo test --locked --test soak memcheck -- --nocapture

.PHONY: bench bench-instructions bench-core bench-memory bench-waiting bench-accuracy failover

BENCH := cargo bench --locked --quiet --bench

bench: ## server CPU beside SET and Lua; ONLY picks a workload, REDIS_SERVER the server, and REDIS_CELL adds it
	@$(SETUP) build redis
	@$(BENCH) server -- "$(ONLY)"

bench-instructions: ## instructions per call, and fails past a bound; ONLY picks rows
	@$(SETUP) build redis_7 valgrind
	@REDIS_SERVER="$(or $(REDIS_SERVER),$(TOOLS)/redis-7.0/bin/redis-server)" $(BENCH) instructions -- "$(ONLY)"

bench-core: ## times the core alone, with criterion
bench-memory: ## bytes stored and replicated, and fails past a bound
bench-waiting: ## the lateness and the cost of waiting clients
bench-core bench-memory bench-waiting: bench-%:
	@$(SETUP) build redis zones
	@ulimit -n "$$(ulimit -H -n)"; $(BENCH) $*

bench-accuracy: ## replays TRACE through each algorithm, at LIMIT in PERIOD
	@$(SETUP) build
	@$(BENCH) accuracy -- "$(TRACE)" "$(LIMIT)" "$(PERIOD)"

failover: build ## measures what killing a primary admits over the limit
	@$(SETUP) redis
	$(BENCH) failover
