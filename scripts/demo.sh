#!/usr/bin/env bash
# Starts a private server, shows each limiter allowing and refusing, and offers traffic to watch.
#
#   scripts/demo.sh LIBRARY
set -euo pipefail

# shellcheck source=scripts/private-server.sh
source scripts/private-server.sh "$1"

# show TITLE COMMAND...: calls the command four times.
show() {
  local limited limit remaining wait_ms reset_ms verdicts=(allowed REFUSED)
  printf '\n%s\n> %s\n' "$1" "${*:2}"
  for _ in 1 2 3 4; do
    read -r limited limit remaining wait_ms reset_ms < <(redis-cli -s "$socket" "${@:2}" | xargs)
    printf '  %s  %s of %s left  wait %7s ms  resets in %7s ms\n' \
      "${verdicts[limited]}" "$remaining" "$limit" "$wait_ms" "$reset_ms"
  done
}

show 'A burst of three, then one every 20 seconds' RL.GCRA gcra 3 1m
show 'Three in a window that opens at the first call' RL.FIXED fixed 3 1m
show 'Three in any minute, exactly' RL.SLIDING log 3 1m
show 'About three in any minute, from two counters' RL.SLIDING counter 3 1m COUNTER
show 'Three tokens, and two more every 10 seconds' RL.TOKEN token 3 2 10s
show 'A queue of three that lets one out each second' RL.LEAKY leaky 3 1 1s
show 'Two limits at once: ten a second, and three a day' RL.TAKE plan 10/second,3/day
show "Three tries, then an hour's ban" RL.SLIDING login 3 15m BAN 1h

[ -d rlctl ] || exit 0 # The module's packed crate has none.
printf '\nTo watch some traffic live, in rlctl top: make demo-top\n'
if [ -t 0 ] && [ -t 1 ] && read -r -t 20 -p 'Do that now? [y/N] ' answer && [[ $answer == [yY]* ]]; then
  make --no-print-directory demo-top
fi
