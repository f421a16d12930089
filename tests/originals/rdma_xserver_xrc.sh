#!/usr/bin/env bash
# rdma_xclient talks to the original rdma_xserver over XRC.
exec bash "$(dirname "$0")/rdma_xserver_rc.sh" "$1" x
