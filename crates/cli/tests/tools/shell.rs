//! Completions, man pages, the log, and output that cannot be written.

use std::fs::{self, File};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;

use rustix::process::Signal;

use crate::harness::{assert_says, command, run};

#[test]
fn completions_know_the_options() {
    for shell in ["bash", "Zsh", "fish"] {
        assert_says(run(&format!("completions {shell}"), 0).stdout, "max-size");
    }
}

#[test]
fn each_subcommand_has_a_man_page() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path().join("man1");
    run(&format!("man {}", folder.display()), 0);
    for name in ["devices", "doctor", "ping", "bench", "run", "completions"] {
        assert_says(fs::read_to_string(folder.join(format!("rdmakit-{name}.1"))).unwrap(), ".SH SYNOPSIS");
    }
    assert_says(run("man /dev/null/man1", 1).stderr, "cannot write man pages");
}

#[test]
fn a_mistyped_log_level_is_named() {
    let output = command("devices").env("RDMAKIT_LOG", "loud").output().unwrap();
    assert!(output.status.success());
    assert_says(String::from_utf8_lossy(&output.stderr), r#"RDMAKIT_LOG is "loud""#);
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    for line in ["devices --json", "completions bash", "ping -t 1h --timeout 100"] {
        // A pipe's other end could live on in a process that another test is starting.
        let (closed, _reader) = UnixStream::pair().unwrap();
        closed.shutdown(Shutdown::Write).unwrap();
        let output = command(line).stdout(OwnedFd::from(closed)).output().unwrap();
        assert_eq!((output.status.signal(), output.stderr), (Some(Signal::PIPE.as_raw()), vec![]), "{line}");
    }
}

#[test]
fn a_full_disk_is_a_failure() {
    let output = command("devices").stdout(File::create("/dev/full").unwrap()).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_says(String::from_utf8_lossy(&output.stderr), "cannot write the output");
}
