##@ rlctl

# A directory of its own. rlctl links the module's parser, with other features of the same
# dependencies, so in one directory each build would undo the other's.
RLCTL_CARGO := --locked --release --package rlctl --target-dir "$(TARGET)/rlctl"

# RLCTL=path installs or packs that program, and builds none. The module's packed crate has no rlctl.
RLCTL_BUILT := $(if $(wildcard rlctl/Cargo.toml),$(TARGET)/rlctl/release/rlctl)
RLCTL_PROGRAM := $(or $(RLCTL),$(RLCTL_BUILT))
RLCTL_BUILD := $(if $(RLCTL),,$(if $(RLCTL_BUILT),rlctl))

.PHONY: rlctl demo-top test-rlctl picture-top

rlctl: ## builds it, as target/rlctl/release/rlctl
	@$(SETUP) build
	cargo build $(RLCTL_CARGO)

demo-top: $(MODULE) $(RLCTL_BUILD) ## opens `rlctl top` on a private server with made-up traffic
	@$(SETUP) redis
	@$(WITH_MODULE) scripts/demo-top.sh "$(RLCTL_PROGRAM)"

# On the release build, which the packages need anyway.
test-rlctl: $(MODULE) ## tests it against real servers and a cluster, and in tmux
	@$(SETUP) build redis tmux openssl
	$(WITH_MODULE) cargo test $(RLCTL_CARGO)

picture-top: $(MODULE) ## draws docs/top.svg from a run in tmux
	@$(SETUP) build redis tmux
	$(WITH_MODULE) cargo test $(RLCTL_CARGO) --test picture
