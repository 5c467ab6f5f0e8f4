#!/usr/bin/env bash
# Installs the programs that the tests need, from Debian's packages, without starting their services.
set -euo pipefail

# Each pair is PROGRAM:PACKAGE.
missing=()
for pair in chromium:chromium nats-server:nats-server promtool:prometheus strace:strace prlimit:util-linux curl:curl script:bsdutils; do
  PATH="$PATH:/usr/sbin" command -v "${pair%:*}" >/dev/null || missing+=("${pair#*:}")
done
((${#missing[@]})) || exit 0

if ! command -v apt-get >/dev/null; then
  echo "Some tests need these programs. Install them with your package manager: ${missing[*]}" >&2
  exit 0
fi
((EUID == 0)) || exec sudo "$0"

policy=/usr/sbin/policy-rc.d
if [[ ! -e $policy ]]; then
  trap 'rm -f $policy' EXIT
  printf '#!/bin/sh\nexit 101\n' >$policy
  chmod +x $policy
fi
apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}"
