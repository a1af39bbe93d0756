# shellcheck shell=bash
# What make/rlctl.mk needs.

need_tmux() {
  have tmux || apt_install tmux || give_up tmux
}

need_openssl() {
  have openssl || apt_install openssl || give_up openssl
}
