//! `rdmakit run` with the programs of ibverbs-utils, rdmacm-utils and perftest, which must be installed.

mod behaviour;
mod command;
mod exports;
mod harness;
mod programs;
