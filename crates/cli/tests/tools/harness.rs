//! Runs the command. A line is as in a shell, with `RDMAKIT_SOFT_` left off its leading variables.

use std::io::{BufRead, BufReader, Lines, Read};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

/// Makes the default timeout no matter of load.
pub const PATIENT: &str = "--timeout 100";
const STUCK_AFTER_SECONDS: u32 = 200;

pub fn command(line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_rdmakit"));
    command.env_clear().env("RDMAKIT_DEVICE", "soft").stdin(Stdio::null());
    let mut words = line.split_whitespace().peekable();
    while let Some((name, value)) = words.peek().and_then(|word| word.split_once('=')) {
        command.env(format!("RDMAKIT_SOFT_{name}"), value);
        words.next();
    }
    // SAFETY: one system call, which is safe between fork and exec.
    unsafe { command.args(words).pre_exec(|| Ok(_ = libc::alarm(STUCK_AFTER_SECONDS))) };
    command
}

pub struct Output {
    pub stdout: String,
    pub stderr: String,
}

#[track_caller]
pub fn run(line: &str, status: i32) -> Output {
    let output = command(line).output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(output.status.code(), Some(status), "{line}\n{stdout}{stderr}");
    Output { stdout, stderr }
}

/// The objects that it prints with `--json`.
#[track_caller]
pub fn json(line: &str, status: i32) -> Vec<Value> {
    run(&format!("{line} --json"), status).stdout.lines().map(|line| line.parse().unwrap()).collect()
}

#[track_caller]
pub fn assert_says(text: impl ToString, expected: &str) {
    let text = text.to_string();
    assert!(text.contains(expected), "{expected:?} is missing from:\n{text}");
}

/// A command in the background.
pub struct Running {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Running {
    pub fn start(line: &str) -> Self {
        let mut child = command(line).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        Self { lines: BufReader::new(child.stdout.take().unwrap()).lines(), child }
    }

    /// Starts a server, and gives the address for its clients.
    pub fn server(variables: &str, options: &str) -> (Self, String) {
        let mut server =
            Self::start(&format!("{variables} ping --listen 127.0.0.1:0 --json {PATIENT} {options}"));
        let address = format!("127.0.0.1:{}", server.event("listening")["port"]);
        (server, address)
    }

    /// The next line that has this text.
    #[track_caller]
    pub fn line_with(&mut self, text: &str) -> String {
        self.lines.by_ref().map(Result::unwrap).find(|line| line.contains(text)).expect("it ended early")
    }

    /// A server's next event of this kind.
    #[track_caller]
    pub fn event(&mut self, kind: &str) -> Value {
        self.line_with(&format!(r#""event":"{kind}""#)).parse().unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Two signals that come close together count as one.
    pub fn signal_until_it_ends(&mut self, signal: Signal) {
        while self.child.try_wait().unwrap().is_none() {
            self.signal(signal);
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
    }

    /// Gives its status and its stderr.
    pub fn finish(mut self) -> (ExitStatus, String) {
        let mut stderr = String::new();
        self.child.stderr.take().unwrap().read_to_string(&mut stderr).unwrap();
        (self.child.wait().unwrap(), stderr)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
