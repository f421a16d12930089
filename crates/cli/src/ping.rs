//! `rdmakit ping`: times each round trip, and gives percentiles.

use std::fmt::{self, Display, Formatter};

use hdrhistogram::Histogram;
use rdmakit::Conn;
use serde::Serialize;

use crate::failure::Failure;
use crate::traffic::{Case, Ends, Job, Measurement, Operation, Pace, Progress, Workload, interrupt, loops};
use crate::{output, units};

const LONGEST_TRIP_NS: u64 = 3600 * 1_000_000_000;
const SIGNIFICANT_DIGITS: u8 = 3;

const EXAMPLES: &str = "\
Examples:
  rdmakit ping                         Both ends on this machine
  rdmakit ping --listen                On the server
  rdmakit ping node7 -o read -s 8,4K   On the client

The figures are whole round trips. perftest's send and write latencies are halves.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Ping {
    #[command(flatten)]
    workload: Workload<Op>,
    /// Time this many round trips instead
    #[arg(long, short, value_name = "N", value_parser = units::parse_count, conflicts_with_all = ["time", "listen"])]
    count: Option<u64>,
    #[command(flatten)]
    pub ends: Ends,
}

#[derive(clap::ValueEnum, Clone, Copy)]
enum Op {
    /// A message, and its answer
    #[value(alias = "send")]
    Message,
    /// An RDMA read
    Read,
    /// An RDMA write, until it completes
    Write,
}

impl Operation for Op {
    const SIZES: &[u64] = &[8];

    fn case(self) -> Case {
        match self {
            Self::Message => Case::Latency,
            Self::Read => Case::Read,
            Self::Write => Case::Write,
        }
    }
}

#[derive(Serialize)]
pub struct RoundTrips {
    count: u64,
    min_ns: u64,
    p50_ns: u64,
    p90_ns: u64,
    p99_ns: u64,
    p999_ns: u64,
    max_ns: u64,
    mean_ns: f64,
}

impl Display for RoundTrips {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let times = [self.min_ns, self.p50_ns, self.p90_ns, self.p99_ns, self.p999_ns, self.max_ns];
        write!(
            out,
            "{}{}",
            output::cells([self.count]),
            output::cells(times.map(|ns| units::time(ns as f64)))
        )
    }
}

impl Measurement for Ping {
    type Figures = RoundTrips;

    const TITLE: &str = "Round trips";
    const COLUMNS: &[&str] = &["COUNT", "MIN", "P50", "P90", "P99", "P99.9", "MAX"];

    fn jobs(&self) -> Result<Vec<Job>, Failure> {
        Ok(self.workload.jobs().collect())
    }

    fn measure(&self, conn: Conn, job: Job) -> Result<RoundTrips, Failure> {
        let mut trips =
            Histogram::<u64>::new_with_max(LONGEST_TRIP_NS, SIGNIFICANT_DIGITS).expect("valid bounds");
        let progress = Progress::new(job.to_string(), |ns| format!("{} on average", units::time(ns)));
        let (mut total_ns, limit_ns) = (0.0, self.workload.limit_ns());
        let pace = Pace { depth: 0, single_steps: true, expected: self.workload.expected() };
        loops::lead(conn, job, pace, |ns, _| {
            trips.saturating_record(ns as u64);
            total_ns += ns;
            progress.update(trips.len(), total_ns);
            self.count.map_or(total_ns < limit_ns, |count| trips.len() < count) && !interrupt::has_come()
        })?;
        Ok(RoundTrips {
            count: trips.len(),
            min_ns: trips.min(),
            p50_ns: trips.value_at_quantile(0.5),
            p90_ns: trips.value_at_quantile(0.9),
            p99_ns: trips.value_at_quantile(0.99),
            p999_ns: trips.value_at_quantile(0.999),
            max_ns: trips.max(),
            mean_ns: total_ns / trips.len() as f64,
        })
    }
}
