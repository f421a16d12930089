//! What `ping`, `bench` and `doctor` share: a server, its client, and the loops that they run.

mod client;
mod clock;
pub mod interrupt;
mod job;
pub mod loops;
mod messages;
mod payload;
mod progress;
mod server;
mod transfers;
mod workload;

use std::fmt::Display;

use rdmakit::Conn;
use serde::Serialize;

pub use self::client::{Client, Path};
pub use self::clock::Pace;
pub use self::job::{Case, Job};
pub use self::progress::Progress;
pub use self::workload::{Operation, Workload};
use crate::connection::{ConnectionArgs, with_port};
use crate::failure::{Failure, SUCCESS};
use crate::output::{self, Format};
use crate::units;

/// Which end this is, and where the other is.
#[derive(clap::Args)]
pub struct Ends {
    /// The server, as HOST or HOST:PORT (port 18520). Without it, both ends run on this machine
    host: Option<String>,
    /// Be the server of ping, bench and doctor, on HOST or else on every address
    #[arg(long, short, conflicts_with_all = ["op", "size", "time"])]
    listen: bool,
    /// The largest size that the server lets a client ask for
    #[arg(long, value_name = "SIZE", default_value = "64M", value_parser = units::parse_size, requires = "listen")]
    max_size: u64,
    #[command(flatten)]
    connection: ConnectionArgs,
    #[command(flatten)]
    pub format: Format,
}

/// The client's side of `ping` or of `bench`.
pub trait Measurement {
    type Figures: Serialize + Display;

    /// What is measured, as the start of a sentence.
    const TITLE: &str;
    /// The heads of the columns that `Figures` displays.
    const COLUMNS: &[&str];

    fn jobs(&self) -> Result<Vec<Job>, Failure>;

    /// The operations that it keeps posted.
    fn depth(&self) -> u16 {
        0
    }

    fn measure(&self, conn: Conn, job: Job) -> Result<Self::Figures, Failure>;
}

#[derive(Serialize)]
struct Line<Figures> {
    op: &'static str,
    size: u64,
    #[serde(flatten)]
    figures: Figures,
    #[serde(flatten)]
    path: Path,
}

impl<Figures: Display> Display for Line<Figures> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{:8}{}{}", self.op, output::cells([units::size(self.size)]), self.figures)
    }
}

impl Ends {
    pub fn exec<M: Measurement>(&self, measurement: &M) -> Result<u8, Failure> {
        if self.listen {
            let address = with_port(self.host.as_deref().unwrap_or_default());
            return server::serve(&address, self.connection.options(), self.max_size, self.format);
        }
        let jobs = measurement.jobs()?;
        let largest = jobs.iter().map(|job| job.size).max().unwrap_or_default();
        let client = Client::new(self.host.as_deref(), &self.connection, largest)?;
        interrupt::catch()?;
        for (index, job) in jobs.into_iter().enumerate().take_while(|_| !interrupt::has_come()) {
            let (conn, path) = client.connect(job, measurement.depth())?;
            interrupt::set_measuring(true);
            if index == 0 && !self.format.json {
                let (title, server, Path { device, port, mtu, .. }) = (M::TITLE, client.server_name(), &path);
                let heads = output::cells(["SIZE"].iter().chain(M::COLUMNS));
                output::print(format!(
                    "{title} to {server}, through {device}:{port} with MTU {mtu}\n\n{:8}{heads}",
                    "OP"
                ))?;
            }
            let figures = measurement
                .measure(conn, job)
                .map_err(|failure| Failure::failed(format!("{job}: {}", failure.why)))?;
            self.format.print(&Line { op: job.case.op(), size: job.size, figures, path })?;
            interrupt::set_measuring(false);
        }
        Ok(SUCCESS)
    }
}
