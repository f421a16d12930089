//! The options by which `ping` and `bench` choose what to time, and for how long.

use std::time::Duration;

use super::{Case, Job};
use crate::units;

/// A longer run needs no longer warm-up than one of this length.
const LONG_RUN: Duration = Duration::from_millis(500);

/// The values of a subcommand's `--op`.
pub trait Operation: clap::ValueEnum + Copy + Send + Sync + 'static {
    /// The sizes when `--size` gives none.
    const SIZES: &[u64];

    fn case(self) -> Case;
}

#[derive(clap::Args)]
pub struct Workload<Op: Operation> {
    /// What to time; separate several with commas
    #[arg(long, short, default_value = "message", value_delimiter = ',', ignore_case = true)]
    op: Vec<Op>,
    #[arg(long, short, help = size_help(Op::SIZES), value_delimiter = ',', value_parser = units::parse_size)]
    size: Vec<u64>,
    /// How long to measure each for
    #[arg(long, short, default_value = "1s", value_parser = units::parse_time)]
    time: Duration,
}

fn size_help(defaults: &[u64]) -> String {
    let defaults: Vec<_> = defaults.iter().copied().map(units::size).collect();
    format!("Such as 8, 64K or 1MiB; separate several with commas [default: {}]", defaults.join(", "))
}

impl<Op: Operation> Workload<Op> {
    pub fn has_default_sizes(&self) -> bool {
        self.size.is_empty()
    }

    /// Each operation at each size.
    pub fn jobs(&self) -> impl Iterator<Item = Job> {
        let sizes = if self.has_default_sizes() { Op::SIZES } else { &self.size };
        self.op.iter().flat_map(move |op| sizes.iter().map(|&size| Job { case: op.case(), size }))
    }

    /// How long to measure each job for.
    pub fn limit_ns(&self) -> f64 {
        self.time.as_nanos() as f64
    }

    /// The length of run to warm up for.
    pub fn expected(&self) -> Duration {
        self.time.min(LONG_RUN)
    }
}
