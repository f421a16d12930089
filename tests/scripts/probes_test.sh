#!/usr/bin/env bash
# A test whose probe cannot run fails. It does not skip.
source "$(dirname "$0")/lib.sh"

printf '#!/bin/sh\nexit 127\n' >"$scratch/ibv_devinfo"
chmod +x "$scratch/ibv_devinfo"
try env PATH="$scratch:$PATH" bash "$root/tests/scripts/example_x_xrc_test.sh"
((status == 1)) || fail "the test ended with status $status"
expect "ibv_devinfo cannot tell"
