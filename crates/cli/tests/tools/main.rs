//! Every subcommand but `run`, on the embedded device. tests/scripts/command_*_test.sh add Soft-RoCE.

mod devices;
mod doctor;
mod harness;
mod measuring;
mod server;
mod shell;
