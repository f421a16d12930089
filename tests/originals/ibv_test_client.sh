#!/usr/bin/env bash
# ibv_test serves the original, whose client opens the second device.
source "$(dirname "$0")/../scripts/lib.sh"

! on_real_device || skip "the original's client needs two devices"

start rdmakit run --devices 2 -- ibv_test
run_client "$pid" rdmakit run --devices 2 -- "$1/ibv_test"
expect "wc: success"
finish "$pid"
expect "Hello, world!"
