//! The checks that make real connections.

use std::time::Duration;

use super::finding::{Finding, Verdict};
use crate::connection::ConnectionArgs;
use crate::failure::{Failure, NOT_REACHED};
use crate::traffic::{Case, Client, Job, Pace, Path, loops};
use crate::units;

const SMALL: Job = Job { case: Case::Latency, size: 8 };
/// Full packets at any MTU, and so a test of the path's.
const LARGE: u64 = 16 << 10;

pub fn check_connection(host: Option<&str>, connection: &ConnectionArgs) -> Vec<Finding> {
    let reached =
        Client::new(host, connection, LARGE).and_then(|client| Ok((try_job(&client, SMALL)?, client)));
    let (path, client) = match reached {
        Ok(reached) => reached,
        Err(Failure { why, status: NOT_REACHED }) if host.is_some() => {
            let otherwise = "check the host's name, and that `rdmakit ping --listen` runs there";
            return vec![Finding::from_error_or("connection", Verdict::Problem, why, otherwise)];
        }
        Err(failure) => return vec![Finding::from_error("connection", Verdict::Problem, failure.why)],
    };
    let Path { device, port, mtu, .. } = path;
    let detail = format!("{} answers through {device}:{port}, with path MTU {mtu}", client.server_name());
    vec![Finding::ok("connection", detail), check_transfers(&client, mtu)]
}

fn try_job(client: &Client, job: Job) -> Result<Path, Failure> {
    let (conn, path) = client.connect(job, 0)?;
    let once = Pace { depth: 0, single_steps: true, expected: Duration::ZERO };
    loops::lead(conn, job, once, |_, _| false).map(|_| path)
}

fn check_transfers(client: &Client, mtu: u32) -> Finding {
    for case in [Case::Latency, Case::Write, Case::Read] {
        let job = Job { case, size: LARGE };
        let Err(failure) = try_job(client, job) else { continue };
        let mut finding =
            Finding::from_error("transfers", Verdict::Problem, format_args!("{job}: {}", failure.why));
        if case == Case::Latency && failure.status != NOT_REACHED {
            finding.remedy = Some(format!(
                "small messages pass, so check that every switch and router carries an MTU of {mtu}"
            ));
        }
        return finding;
    }
    Finding::ok("transfers", format!("messages, writes and reads of {} arrive intact", units::size(LARGE)))
}
