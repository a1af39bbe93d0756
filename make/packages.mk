##@ Installing and packaging

ARCHITECTURES := x86_64 aarch64
# A directory for each compiler, or each build would undo the last.
PORTABLE := $(TARGET)/portable
portable = $(PORTABLE)/$(1)/$(1)-unknown-linux-gnu/release/libratelimit.so
portable_rlctl = $(PORTABLE)/$(1)/rlctl/$(1)-unknown-linux-gnu/release/rlctl

.PHONY: install dist packages toolchain test-install test-deb test-aarch64
.PHONY: $(ARCHITECTURES:%=packages-%) $(ARCHITECTURES:%=portable-%)

# Under sudo this only copies: root seldom has your cargo, and should own nothing in target/.
install: $(if $(SUDO_USER),,build $(RLCTL_BUILD)) ## installs this machine's library and rlctl under PREFIX
	@scripts/install.sh "$(LIBRARY)" "$(RLCTL_PROGRAM)" "$(PREFIX)" "$(DESTDIR)"

dist: build $(RLCTL_BUILD) ## packs this machine's build as a tarball
	@scripts/dist.sh "$(LIBRARY)" "$(RLCTL_PROGRAM)" "$(TARGET)/dist"

packages: $(ARCHITECTURES:%=packages-%) ## builds portable tarballs and Debian packages; or packages-x86_64, packages-aarch64

$(ARCHITECTURES:%=packages-%): packages-%: portable-%
	@scripts/dist.sh "$(call portable,$*)" "$(call portable_rlctl,$*)" "$(TARGET)/packages" $*
	@scripts/deb.sh "$(call portable,$*)" "$(call portable_rlctl,$*)" "$(TARGET)/packages" $*

$(ARCHITECTURES:%=portable-%): portable-%: toolchain
	scripts/build-portable.sh $* "$(PORTABLE)/$*"

toolchain:
	@$(SETUP) build dpkg toolchain

test-install: build $(RLCTL_BUILD) ## installs from a clone, the crate and a tarball, and loads each
	@$(SETUP) redis
	scripts/test-install.sh "$(TARGET)" "$(RLCTL_PROGRAM)"

# To be quick, this packs what `make build rlctl` gives.
test-deb: build $(RLCTL_BUILD) ## installs a .deb under a scratch root, and loads it
	@$(SETUP) redis dpkg debian_unit
	scripts/test-deb.sh "$(LIBRARY)" "$(RLCTL_PROGRAM)"

test-aarch64: portable-aarch64 ## replays the cases on the aarch64 library, under qemu
	@$(SETUP) zones qemu redis_arm64
	"$(TOOLS)/toolchain/bin/aarch64-conda-linux-gnu-gcc" -O2 -shared -fPIC \
	  -isystem "$(TOOLS)/redis-arm64/usr/include" -isystem "$(TOOLS)/redis-arm64/usr/include/aarch64-linux-gnu" \
	  -o "$(PORTABLE)/fake-clock.so" tests/support/fake-clock.c -ldl
	cargo test --locked --test server -- --list cases:: | grep ': test$$' # A filter that matched nothing would pass.
	ARM64_CLOCK="$(PORTABLE)/fake-clock.so" REDIS_SERVER="$(CURDIR)/scripts/redis-arm64.sh" \
	  RATELIMIT_MODULE="$(call portable,aarch64)" cargo test --locked --test server cases::
