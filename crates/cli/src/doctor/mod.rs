//! `rdmakit doctor`: checks from the driver up to a real connection.

mod finding;
mod machine;
mod soft_roce;
mod trial;

use std::fmt::{self, Display, Formatter};

use rdmakit::survey::Survey;
use serde::Serialize;

use self::finding::{Finding, Verdict};
use crate::connection::ConnectionArgs;
use crate::failure::{FAILED, Failure, NO_DEVICE, SUCCESS};
use crate::output::Format;

#[derive(clap::Args)]
pub struct Doctor {
    /// Connect to `rdmakit ping --listen` on this HOST or HOST:PORT, rather than within this machine
    host: Option<String>,
    #[command(flatten)]
    connection: ConnectionArgs,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Serialize)]
struct Report {
    /// Whether nothing is worse than a warning.
    healthy: bool,
    findings: Vec<Finding>,
}

impl Doctor {
    pub fn exec(&self) -> Result<u8, Failure> {
        let (host, options) = (self.host.as_deref(), self.connection.options());
        // A host that does not resolve is a finding of the connection, and must not hide the others.
        let survey = Survey::take(host, &options).or_else(|_| Survey::take(None, &options))?;
        let mut findings = machine::check_devices(&survey, self.connection.tcp);
        if let Ok(choice) = &survey.choice {
            findings.push(machine::check_locked_memory(choice, survey.embedded));
            findings.extend(trial::check_connection(host, &self.connection));
        }
        let healthy = findings.iter().all(|finding| finding.verdict != Verdict::Problem);
        self.format.print(&Report { healthy, findings })?;
        Ok(match survey.choice {
            Err(_) => NO_DEVICE,
            Ok(_) if healthy => SUCCESS,
            Ok(_) => FAILED,
        })
    }
}

impl Display for Report {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        self.findings.iter().try_for_each(|finding| writeln!(out, "{finding}"))?;
        let count =
            |verdict, noun| match self.findings.iter().filter(|finding| finding.verdict == verdict).count() {
                0 => format!("no {noun}s"),
                1 => format!("1 {noun}"),
                count => format!("{count} {noun}s"),
            };
        write!(
            out,
            "\nFound {} and {}.",
            count(Verdict::Problem, "problem"),
            count(Verdict::Warning, "warning")
        )
    }
}
