//! The `rdmakit` command.

mod run;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

#[derive(Parser)]
#[command(name = "rdmakit", version, about = "Tools for RDMA programs")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run an unmodified verbs program on the embedded device, with no hardware and no root
    Run(run::Run),
}

/// Why a subcommand failed, and the status to exit with.
struct Failure {
    status: u8,
    why: String,
}

fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Run(run) => run.exec(),
    };
    result.unwrap_or_else(|Failure { status, why }| {
        eprintln!("rdmakit: {why}");
        ExitCode::from(status)
    })
}
