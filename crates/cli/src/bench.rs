//! `rdmakit bench`: keeps a connection full, and gives its rate and bandwidth.

use std::fmt::{self, Display, Formatter};
use std::time::Duration;

use rdmakit::Conn;
use serde::Serialize;

use crate::failure::Failure;
use crate::traffic::loops::{self, Pace};
use crate::traffic::{Case, Ends, Job, LONG_RUN, Measurement, Progress, interrupt};
use crate::{output, units};

const SIZES: [u64; 4] = [8, 4 << 10, 64 << 10, 1 << 20];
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
    /// What to time; separate several with commas
    #[arg(long, short, default_value = "message", value_delimiter = ',', ignore_case = true)]
    op: Vec<Op>,
    /// Such as 8, 64K or 1MiB; separate several with commas [default: 8,4K,64K,1M]
    #[arg(long, short, value_delimiter = ',', value_parser = units::parse_size)]
    size: Vec<u64>,
    /// How long to measure each for
    #[arg(long, short, default_value = "1s", value_parser = units::parse_time)]
    time: Duration,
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
        let cases = self.op.iter().map(|op| match op {
            Op::Message => Case::Stream,
            Op::Batch => Case::Batch,
            Op::Read => Case::Read,
            Op::Write => Case::Write,
        });
        let fits = |job: &Job| job.case != Case::Batch || job.size <= LARGEST_BATCHED;
        if self.size.is_empty() {
            return Ok(Job::each(cases, &SIZES).into_iter().filter(fits).collect());
        }
        Some(Job::each(cases, &self.size)).filter(|jobs| jobs.iter().all(fits)).ok_or_else(|| {
            Failure::usage(format!("--op batch takes sizes of at most {}", units::size(LARGEST_BATCHED)))
        })
    }

    fn depth(&self) -> u16 {
        self.depth
    }

    fn measure(&self, conn: Conn, job: Job) -> Result<Throughput, Failure> {
        let size = job.size as f64;
        let progress = Progress::new(job.to_string(), move |ns| speeds(1e9 / ns, size * 1e9 / ns).join(", "));
        let (mut count, mut total_ns, limit_ns) = (0, 0.0, self.time.as_nanos() as f64);
        let pace = Pace { depth: self.depth, single_steps: false, expected: self.time.min(LONG_RUN) };
        let timing = loops::lead(conn, job, pace, |ns, operations| {
            count += operations;
            total_ns += ns;
            progress.update(count, total_ns);
            total_ns < limit_ns && !interrupt::has_come()
        })?;
        let per_second = 1e9 / timing.mean_ns;
        Ok(Throughput {
            count,
            seconds: timing.operations / per_second,
            per_second,
            bytes_per_second: size * per_second,
        })
    }
}
