#!/usr/bin/env bash
# The ports talk to rdma-core's own rdma_xclient and rdma_xserver over XRC.
exec bash "$(dirname "$0")/rdma_core_rc_test.sh" x
