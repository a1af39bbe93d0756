# shellcheck shell=bash
# What make/examples.mk needs.

need_prometheus() {
  apt_unpack prometheus prometheus prometheus-redis-exporter ||
    give_up "apt, with Debian's prometheus and prometheus-redis-exporter"
}

need_rabbitmq() {
  apt_unpack rabbitmq rabbitmq-server || give_up "apt, with Debian's rabbitmq-server"
}

need_relay() {
  local venv=$TOOLS/relay-venv pins=examples/relay/requirements-dev.txt
  cmp -s $pins "$venv/pins" && "$venv/bin/python" -c '' && return
  has_python || { apt_install python3-venv && has_python; } || give_up "Python 3.11 or later, with venv"
  say "installing $pins into $venv"
  python3 -m venv --clear "$venv"
  "$venv/bin/pip" install --quiet --disable-pip-version-check --requirement $pins
  cp $pins "$venv/pins"
}
