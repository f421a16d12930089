//! Finds or starts a server, and runs jobs against it.

use std::io::{self, BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use rdmakit::{Conn, ConnInfo, Options};
use rustix::process::{Signal, set_parent_process_death_signal};
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use serde::Serialize;

use super::Job;
use super::progress::Progress;
use super::server::Event;
use crate::connection::{ConnectionArgs, with_port};
use crate::failure::Failure;

const LOOPBACK: &str = "127.0.0.1";

pub struct Client {
    address: String,
    options: Options,
    own_server: Option<OwnServer>,
}

/// What a connection went through.
#[derive(Clone, Serialize)]
pub struct Path {
    pub server: String,
    pub device: String,
    pub port: u8,
    pub gid: std::net::Ipv6Addr,
    pub mtu: u32,
}

impl Client {
    /// With no host, starts a server for sizes up to `max_size`.
    pub fn new(host: Option<&str>, connection: &ConnectionArgs, max_size: u64) -> Result<Self, Failure> {
        let (address, own_server) = match host {
            Some(host) => (with_port(host), None),
            None => {
                let (server, port) = OwnServer::start(connection, max_size)?;
                (format!("{LOOPBACK}:{port}"), Some(server))
            }
        };
        Ok(Self { address, options: connection.options(), own_server })
    }

    pub fn server_name(&self) -> &str {
        if self.own_server.is_some() { "a second process on this machine" } else { &self.address }
    }

    /// Connects for a job, with room for `depth` posted operations.
    pub fn connect(&self, job: Job, depth: u16) -> Result<(Conn, Path), Failure> {
        let send_depth = self.options.send_depth.max(depth.into());
        let options = Options { private_data: job.encode(), send_depth, ..self.options.clone() };
        // What the library logs as it starts must not land in the live line.
        let conn = Conn::start_connect(&self.address, &options)?;
        let _progress = Progress::waiting(format!("connecting to {}", self.server_name()));
        conn.established(rdmakit::Timeout::Forever)?;
        let ConnInfo { device, port, gid, mtu, .. } = conn.info()?;
        Ok((conn, Path { server: self.address.clone(), device, port, gid, mtu }))
    }
}

/// A process, not a thread: on the embedded device, traffic within one process takes a shorter way.
struct OwnServer(Child);

impl OwnServer {
    /// Gives its port too.
    fn start(connection: &ConnectionArgs, max_size: u64) -> Result<(Self, u16), Failure> {
        let cannot = |cause: io::Error| Failure::failed(format!("cannot start the server: {cause}"));
        let mut command = Command::new(std::env::current_exe().map_err(cannot)?);
        command.args([
            "ping",
            "--listen",
            &format!("{LOOPBACK}:0"),
            "--json",
            &format!("--max-size={max_size}"),
        ]);
        // In a group of its own it misses a Ctrl-C, and so serves the measurement to its end.
        command.args(connection.arguments()).process_group(0).stdin(Stdio::null()).stdout(Stdio::piped());
        if std::env::var_os("RDMAKIT_LOG").is_none() {
            command.stderr(Stdio::null());
        }
        // SAFETY: one system call, which is safe between fork and exec.
        unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?)) };

        let mut server = Self(spawn_apart(&mut command).map_err(cannot)?);
        let mut events = BufReader::new(server.0.stdout.take().expect("it is piped"));
        let mut first = String::new();
        events.read_line(&mut first).map_err(cannot)?;
        let Ok(Event::Listening { port }) = serde_json::from_str(&first) else {
            return Err(serde_json::from_str(&first)
                .unwrap_or_else(|_| Failure::failed("the server ended as it started")));
        };
        std::thread::spawn(move || io::copy(&mut events, &mut io::sink()));
        Ok((server, port))
    }
}

/// Keeps this process on its CPU and gives the child the others. Left alone, the two may share one.
fn spawn_apart(command: &mut Command) -> io::Result<Child> {
    let (mut others, mut own, cpu) = (sched_getaffinity(None)?, CpuSet::new(), sched_getcpu());
    others.unset(cpu);
    own.set(cpu);
    if others.count() > 0 {
        sched_setaffinity(None, &others)?;
    }
    let child = command.spawn()?;
    sched_setaffinity(None, &own)?;
    Ok(child)
}

impl Drop for OwnServer {
    fn drop(&mut self) {
        // These fail only if it is gone already.
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
