//! Starts programs under `rdmakit run`, as an ordinary user, each test on a fabric of its own.

use std::fs::{self, File, Permissions};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};
use std::time::{Duration, Instant};

use tempfile::{NamedTempFile, TempDir};

const NOBODY: u32 = 65534;
const TIMEOUT: Duration = Duration::from_secs(120);

/// `cargo test` builds no shared library beside the command, so the first caller does.
pub fn preload_library() -> PathBuf {
    static BUILD: Once = Once::new();
    BUILD.call_once(|| {
        let profile = if cfg!(debug_assertions) { "dev" } else { "release" };
        let arguments = ["build", "--quiet", "--workspace", "--lib", "--profile", profile];
        assert!(Command::new(env!("CARGO")).args(arguments).status().unwrap().success());
    });
    Path::new(env!("CARGO_BIN_EXE_rdmakit")).with_file_name("librdmakit_preload.so")
}

/// A copy of the command that any user can reach, as the build tree may lie in a private home.
pub struct Sandbox {
    directory: TempDir,
    /// The programs spin, so they would starve each other's tests on a small machine.
    _turn: MutexGuard<'static, ()>,
}

pub struct Process {
    child: Child,
    line: String,
    output: NamedTempFile,
}

impl Sandbox {
    pub fn new() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let directory =
            tempfile::Builder::new().permissions(Permissions::from_mode(0o755)).tempdir().unwrap();
        for file in [env!("CARGO_BIN_EXE_rdmakit").into(), preload_library()] {
            fs::copy(&file, directory.path().join(file.file_name().unwrap())).unwrap();
        }
        Self { directory, _turn: turn }
    }

    fn fabric(&self) -> &str {
        self.directory.path().file_name().unwrap().to_str().unwrap()
    }

    /// Compiles one of the C programs beside this file, and gives its path.
    pub fn compile(&self, name: &str) -> String {
        let source = format!("{}/tests/run/{name}.c", env!("CARGO_MANIFEST_DIR"));
        let program = format!("{}/{name}", self.directory.path().display());
        let flags = ["-Wall", "-Wextra", "-Werror", "-O1", "-pthread", "-libverbs", "-lrdmacm"];
        assert!(Command::new("cc").args([&source, "-o", &program]).args(flags).status().unwrap().success());
        program
    }

    /// Starts `rdmakit run LINE`.
    pub fn start(&self, line: &str) -> Process {
        let output = NamedTempFile::new().unwrap();
        let file: File = output.as_file().try_clone().unwrap();
        let mut command = Command::new(self.directory.path().join("rdmakit"));
        command.arg("run").args(line.split_whitespace()).current_dir(&self.directory);
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.env("RDMAKIT_SOFT_FABRIC", self.fabric());
        command.stdin(Stdio::null()).stdout(file.try_clone().unwrap()).stderr(file);
        if rustix::process::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        Process { child: command.spawn().unwrap(), line: line.to_owned(), output }
    }

    /// Runs a server and its client to their successful ends, with a free port in place of each `PORT`.
    /// Gives what each printed.
    pub fn pair(&self, server: &str, client: &str) -> [String; 2] {
        self.start_pair(server, client).map(Process::succeed)
    }

    /// Gives the client, and then the server.
    pub fn start_pair(&self, server: &str, client: &str) -> [Process; 2] {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        self.start_pair_on(port, server, client)
    }

    pub fn start_pair_on(&self, port: u16, server: &str, client: &str) -> [Process; 2] {
        let mut server = self.start(&server.replace("PORT", &port.to_string()));
        server.wait_until("listen", |server| {
            assert!(
                server.child.try_wait().unwrap().is_none(),
                "{} ended early:\n{}",
                server.line,
                server.output()
            );
            self.listens(port)
        });
        [self.start(&client.replace("PORT", &port.to_string())), server]
    }

    /// Whether something listens on a port, of TCP or of this fabric. A trial connection would use it up.
    fn listens(&self, port: u16) -> bool {
        let any_row = |table: &str, wanted: &dyn Fn(&[&str]) -> bool| {
            let rows = fs::read_to_string(format!("/proc/net/{table}")).unwrap_or_default();
            rows.lines().any(|row| wanted(&row.split_whitespace().collect::<Vec<_>>()))
        };
        let tcp = |row: &[&str]| row[1].ends_with(&format!(":{port:04X}")) && row[3] == "0A";
        let soft = |row: &[&str]| {
            row[3] == "00010000" && row[row.len() - 1].ends_with(&format!("/{port}/{}", self.fabric()))
        };
        any_row("tcp", &tcp) || any_row("tcp6", &tcp) || any_row("unix", &soft)
    }
}

impl Process {
    pub fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.output).unwrap()).into_owned()
    }

    pub fn wait_until(&mut self, what: &str, mut done: impl FnMut(&mut Self) -> bool) {
        let start = Instant::now();
        while !done(self) {
            assert!(start.elapsed() < TIMEOUT, "{} did not {what}:\n{}", self.line, self.output());
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    pub fn finish(&mut self) -> (ExitStatus, String) {
        self.wait_until("end", |process| process.child.try_wait().unwrap().is_some());
        (self.child.wait().unwrap(), self.output())
    }

    pub fn succeed(mut self) -> String {
        let (status, output) = self.finish();
        assert!(status.success(), "{} ended with {status}:\n{output}", self.line);
        output
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[track_caller]
pub fn assert_has(output: &str, expected: &str) {
    assert!(output.contains(expected), "{expected:?} is missing from:\n{output}");
}
