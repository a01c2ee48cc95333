#!/usr/bin/env bash
# Installs Debian's Grid Engine and Slurm for the tests in this folder, and leaves neither set up nor running.
set -euo pipefail

# mailutils stands in for a mail server. bindfs makes a file system on which files show late.
packages=(gridengine-master gridengine-exec gridengine-client slurmctld slurmd slurm-client munge)
packages+=(mailutils iproute2 bindfs)

if ! command -v apt-get >/dev/null || [ "$(id -u)" != 0 ]; then
  echo "$0: this needs apt-get, and root" >&2
  exit 1
fi
! dpkg -s "${packages[@]}" >/dev/null 2>&1 || exit 0

# While this file says no, installing a package starts no service.
policy=/usr/sbin/policy-rc.d
if [ ! -e "$policy" ]; then
  trap 'rm -f "$policy"' EXIT
  printf '#!/bin/sh\nexit 101\n' >"$policy"
  chmod +x "$policy"
fi
debconf-set-selections <<END
gridengine-common shared/gridengineconfig boolean false
gridengine-common shared/gridenginemaster string localhost
gridengine-common shared/gridenginecell string default
END
apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}" >/dev/null
