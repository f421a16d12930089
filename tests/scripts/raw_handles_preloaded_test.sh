#!/usr/bin/env bash
# Under `rdmakit run`, libibverbs' calls take the raw handles of the embedded device.
source "$(dirname "$0")/lib.sh"

! on_real_device || skip "rdmakit run stands in for a device, and this run is on a real one"
run env RDMAKIT_TEST_PRELOADED=1 rdmakit run -- "$examples/../tests/raw_handles_test"
