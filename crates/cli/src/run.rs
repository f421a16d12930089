//! `rdmakit run`: becomes the command, with the embedded device preloaded.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::process::Command;

use softverbs::settings::{LIMITS, Settings};

use crate::failure::Failure;

const LIBRARY: &str = "librdmakit_preload.so";
/// Where the library may be, from the directory of this program: in a build tree, or installed.
const LIBRARY_DIRECTORIES: [&str; 3] = [".", "../lib/rdmakit", "../lib"];

/// The statuses of `env` and `timeout`, which a command's own seldom are.
const OWN_FAILURE: u8 = 125;
const CANNOT_EXECUTE: u8 = 126;
const NOT_FOUND: u8 = 127;

const FAULTS: &str = "\
Faults (WHEN is a time such as 200ms, or a count of send requests; without it, from the start):
  [softN:]port-down[=WHEN]  The port goes down
  [softN:]silent[=WHEN]     All traffic vanishes, and nothing is reported
  [softN:]fatal[=WHEN]      The device reports a fatal error
  delay=TIME                Each send request waits this long
  call=N                    The Nth call that sets something up fails
  call=FUNCTION[:N]         The Nth call of that function fails
  request=N                 The Nth send request completes with an error

Each option sets the variable RDMAKIT_SOFT_<OPTION>, which can also be set directly.";

#[derive(clap::Args)]
#[command(after_help = more_help())]
pub struct Run {
    /// Behave as a typical NIC of this fabric does: ib, roce or iwarp
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// Show this many devices
    #[arg(long, value_name = "N")]
    devices: Option<String>,
    /// Meet only the processes that use the same name
    #[arg(long, value_name = "NAME")]
    fabric: Option<String>,
    /// Change a limit, of every device or of one (repeatable)
    #[arg(long, value_name = "[softN:]NAME=VALUE")]
    limit: Vec<String>,
    /// Inject a fault (repeatable)
    #[arg(long)]
    fault: Vec<String>,
    /// Do not explain failures on stderr
    #[arg(long, short)]
    quiet: bool,
    /// Print every call on stderr
    #[arg(long)]
    trace: bool,
    /// The program, and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

fn more_help() -> String {
    let limits: Vec<_> = LIMITS.iter().map(|(name, help)| format!("  {name:14}{help}")).collect();
    format!("Limits:\n{}\n\n{FAULTS}", limits.join("\n"))
}

/// The value of `LD_PRELOAD`, with the device after what is there: a sanitizer's runtime must stay first.
fn preload() -> Result<OsString, String> {
    let program =
        std::env::current_exe().map_err(|error| format!("cannot find this program's path: {error}"))?;
    let candidates = LIBRARY_DIRECTORIES.map(|directory| program.with_file_name(directory).join(LIBRARY));
    let library = candidates.iter().find_map(|path| path.canonicalize().ok()).ok_or_else(|| {
        format!("{LIBRARY} is neither beside {} nor in ../lib/rdmakit or ../lib", program.display())
    })?;
    if library.to_string_lossy().contains([' ', ':']) {
        return Err(format!("LD_PRELOAD cannot name {library:?}: move it to a path with no space or colon"));
    }
    let mut list = std::env::var_os("LD_PRELOAD").unwrap_or_default();
    if !list.is_empty() {
        list.push(":");
    }
    list.push(library);
    Ok(list)
}

impl Run {
    /// The variables that the options set.
    fn variables(&self) -> Vec<(String, String)> {
        let list = |items: &[String]| (!items.is_empty()).then(|| items.join(","));
        let switch = |on: bool| on.then(|| "1".to_owned());
        [
            ("PROFILE", self.profile.clone()),
            ("DEVICES", self.devices.clone()),
            ("FABRIC", self.fabric.clone()),
            ("LIMIT", list(&self.limit)),
            ("FAULT", list(&self.fault)),
            ("QUIET", switch(self.quiet)),
            ("TRACE", switch(self.trace)),
        ]
        .into_iter()
        .filter_map(|(name, value)| Some((format!("RDMAKIT_SOFT_{name}"), value?)))
        .collect()
    }

    /// Returns only on failure.
    pub fn exec(self) -> Result<u8, Failure> {
        let own = |why| Failure { status: OWN_FAILURE, why };
        let variables = self.variables();
        let given = |name: &str| variables.iter().find(|it| it.0 == name).map(|it| it.1.clone());
        Settings::parse(|name| given(name).or_else(|| std::env::var(name).ok())).map_err(own)?;
        let program = &self.command[0];
        let error = Command::new(program)
            .args(&self.command[1..])
            .envs(variables)
            .env("LD_PRELOAD", preload().map_err(own)?)
            .exec();
        let status = if error.kind() == ErrorKind::NotFound { NOT_FOUND } else { CANNOT_EXECUTE };
        Err(Failure { status, why: format!("cannot run {program:?}: {error}") })
    }
}
