//! `rdmakit bench`: keeps a connection full, and gives its rate and bandwidth.

use std::fmt::{self, Display, Formatter};

use rdmakit::Conn;
use serde::Serialize;

use crate::failure::Failure;
use crate::traffic::{Case, Ends, Job, Measurement, Operation, Pace, Progress, Workload, interrupt, loops};
use crate::{output, units};

/// The client holds 1,024 messages of a batch at once.
const LARGEST_BATCHED: u64 = 64 << 10;

const EXAMPLES: &str = "\
Examples:
  rdmakit bench                             Both ends on this machine
  rdmakit bench --listen                    On the server
  rdmakit bench node7 -o read,write -s 1M   On the client";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Bench {
    #[command(flatten)]
    workload: Workload<Op>,
    /// The reads or writes to keep posted
    #[arg(long, value_name = "N", default_value_t = 16, conflicts_with = "listen")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=4096))]
    depth: u16,
    #[command(flatten)]
    pub ends: Ends,
}

#[derive(clap::ValueEnum, Clone, Copy)]
enum Op {
    /// Messages, one call each
    #[value(alias = "send")]
    Message,
    /// Messages of up to 64K, 1,024 a call, received in place
    Batch,
    /// RDMA reads
    Read,
    /// RDMA writes
    Write,
}

impl Operation for Op {
    const SIZES: &[u64] = &[8, 4 << 10, 64 << 10, 1 << 20];

    fn case(self) -> Case {
        match self {
            Self::Message => Case::Stream,
            Self::Batch => Case::Batch,
            Self::Read => Case::Read,
            Self::Write => Case::Write,
        }
    }
}

#[derive(Serialize)]
pub struct Throughput {
    count: u64,
    seconds: f64,
    per_second: f64,
    bytes_per_second: f64,
}

/// A rate, and its bandwidth in bytes and in bits.
fn speeds(per_second: f64, bytes_per_second: f64) -> [String; 3] {
    [units::rate(per_second), units::bandwidth(bytes_per_second), units::bit_rate(bytes_per_second)]
}

impl Display for Throughput {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(
            out,
            "{}{}",
            output::cells([self.count]),
            output::cells(speeds(self.per_second, self.bytes_per_second))
        )
    }
}

impl Measurement for Bench {
    type Figures = Throughput;

    const TITLE: &str = "Throughput";
    const COLUMNS: &[&str] = &["COUNT", "RATE", "BYTES", "BITS"];

    fn jobs(&self) -> Result<Vec<Job>, Failure> {
        let fits = |job: &Job| job.case != Case::Batch || job.size <= LARGEST_BATCHED;
        if !self.workload.has_default_sizes() && !self.workload.jobs().all(|job| fits(&job)) {
            let largest = units::size(LARGEST_BATCHED);
            return Err(Failure::usage(format!("--op batch takes sizes of at most {largest}")));
        }
        Ok(self.workload.jobs().filter(fits).collect())
    }

    fn depth(&self) -> u16 {
        self.depth
    }

    fn measure(&self, conn: Conn, job: Job) -> Result<Throughput, Failure> {
        let size = job.size as f64;
        let progress = Progress::new(job.to_string(), move |ns| speeds(1e9 / ns, size * 1e9 / ns).join(", "));
        let (mut count, mut total_ns, limit_ns) = (0, 0.0, self.workload.limit_ns());
        let pace = Pace { depth: self.depth, single_steps: false, expected: self.workload.expected() };
        let timing = loops::lead(conn, job, pace, |ns, operations| {
            count += operations;
            total_ns += ns;
            progress.update(count, total_ns);
            total_ns < limit_ns && !interrupt::has_come()
        })?;
        let seconds = timing.elapsed.as_secs_f64();
        let per_second = timing.operations as f64 / seconds;
        Ok(Throughput { count, seconds, per_second, bytes_per_second: size * per_second })
    }
}
