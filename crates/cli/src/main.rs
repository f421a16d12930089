//! The `rdmakit` command.

mod bench;
mod connection;
mod devices;
mod doctor;
mod failure;
mod output;
mod ping;
mod run;
mod traffic;
mod units;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::{CommandFactory, Parser, Subcommand};
use signal_hook::consts::SIGPIPE;

use crate::failure::{Failure, SUCCESS};

const STATUSES: &str = "\
Exit status, but for `run`:
  0  Success
  1  A measurement failed, or doctor found a problem
  2  A bad argument or setting
  3  No usable device
  4  The server was not reached, or it refused";

#[derive(Parser)]
#[command(name = "rdmakit", version, max_term_width = 110, after_help = STATUSES)]
#[command(about = "Inspect, check and measure RDMA devices, and run verbs programs without one")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// List devices, ports and GIDs, and show which would be chosen and why
    Devices(devices::Devices),
    /// Check this machine's RDMA setup, try a connection, and give a remedy for each finding
    Doctor(doctor::Doctor),
    /// Measure round trips, as percentiles
    Ping(ping::Ping),
    /// Measure message rate and bandwidth
    Bench(bench::Bench),
    /// Run an unmodified verbs program on the embedded device, with no hardware and no root
    Run(run::Run),
    /// Print the completion script for a shell
    #[command(after_help = "Example:\n  source <(rdmakit completions bash)")]
    Completions {
        /// The shell
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
    /// Write the command's man pages
    #[command(hide = true)]
    Man {
        /// The folder to write them to
        folder: PathBuf,
    },
}

impl Command {
    /// Gives the exit status.
    fn exec(self) -> Result<u8, Failure> {
        match self {
            Self::Devices(devices) => devices.format.reporting(|| devices.exec()),
            Self::Doctor(doctor) => doctor.format.reporting(|| doctor.exec()),
            Self::Ping(ping) => ping.ends.format.reporting(|| ping.ends.exec(&ping)),
            Self::Bench(bench) => bench.ends.format.reporting(|| bench.ends.exec(&bench)),
            Self::Run(run) => run.exec(),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "rdmakit", &mut script);
                output::print(String::from_utf8_lossy(&script).trim_end()).map(|()| SUCCESS)
            }
            Self::Man { folder } => std::fs::create_dir_all(&folder)
                .and_then(|()| clap_mangen::generate_to(Cli::command(), &folder))
                .map(|()| SUCCESS)
                .map_err(|cause| Failure::failed(format!("cannot write man pages to {folder:?}: {cause}"))),
        }
    }
}

/// Shows the library's log, as a C program would.
fn start_log(command: &Command) {
    if matches!(command, Command::Run(_)) {
        return; // The log is that of the program which it runs.
    }
    rdmakit::log_to_stderr();
    // These two say in their reports what the library would warn of.
    if matches!(command, Command::Devices(_) | Command::Doctor(_))
        && std::env::var_os("RDMAKIT_LOG").is_none()
    {
        log::set_max_level(log::LevelFilter::Error);
    }
}

fn main() -> ExitCode {
    // Rust ignores the signal, but a closed pipe should end this command as quietly as any other.
    signal_hook::flag::register_conditional_default(SIGPIPE, Arc::new(true.into()))
        .expect("SIGPIPE can be handled");
    let command = Cli::parse().command;
    start_log(&command);
    let status = command.exec().unwrap_or_else(|Failure { status, why }| {
        output::complain(why);
        status
    });
    traffic::interrupt::pass_on();
    status.into()
}
