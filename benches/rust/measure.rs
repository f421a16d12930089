//! The cases `latency` and `stream` of `measure`, with both ends on the safe Rust API. The clock is the same.

use std::error::Error;
use std::ffi::c_uint;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use clap::{Parser, ValueEnum};
use rdmakit::{Conn, ErrorKind, Listener, Options, Timeout::Forever};
use rustix::process::{Signal, set_parent_process_death_signal};
use rustix::thread::{CpuSet, sched_setaffinity};

const STAMP: usize = size_of::<u64>();

/// Times one case and prints one line of JSON.
#[derive(Parser)]
struct Run {
    case: Case,
    #[arg(long, default_value_t = 8, value_parser = clap::value_parser!(u32).range(STAMP as i64..))]
    size: u32,
    #[arg(long, default_value_t = 0.2)]
    seconds: f64,
    /// Of the client and the server
    #[arg(long, default_value = "0,1", value_delimiter = ',')]
    cpus: Vec<usize>,
    #[arg(long, default_value = "127.0.0.1")]
    host: String,
    #[arg(long, hide = true)]
    serve: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Case {
    Latency,
    Stream,
}

// As in ../measure/measure.h.
#[repr(C)]
struct Workload {
    state: *mut End,
    steps: extern "C" fn(&mut End, u64),
    settle: extern "C" fn(&mut End),
    operations_per_step: c_uint,
}

#[repr(C)]
#[derive(serde::Serialize)]
struct Timing {
    operations: f64,
    mean_ns: f64,
    median_ns: f64,
}

#[allow(improper_ctypes, reason = "C only hands the state back")]
unsafe extern "C" {
    fn measure_for(seconds: f64, work: Workload) -> Timing;
}

/// As in C, a message has its number at both ends, and the receiver checks them and the length.
struct End {
    conn: Conn,
    outgoing: Vec<u8>,
    incoming: Vec<u8>,
    sent: u64,
    received: u64,
}

impl End {
    fn new(conn: Conn, size: u32) -> Self {
        Self {
            conn,
            outgoing: vec![1; size as usize],
            incoming: vec![0; size as usize],
            sent: 0,
            received: 0,
        }
    }

    #[inline]
    fn send(&mut self) {
        let stamp = self.sent.to_ne_bytes();
        if self.outgoing.len() >= 2 * STAMP {
            *self.outgoing.last_chunk_mut().unwrap() = stamp;
        }
        *self.outgoing.first_chunk_mut().unwrap() = stamp;
        self.sent += 1;
        self.conn.send(&self.outgoing, Forever).unwrap();
    }

    /// False once the peer has closed.
    #[inline]
    fn receive(&mut self) -> bool {
        let len = match self.conn.recv(&mut self.incoming, Forever) {
            Err(cause) if cause.kind() == ErrorKind::Closed => return false,
            len => len.unwrap(),
        };
        let (message, stamp) = (&self.incoming, self.received.to_ne_bytes());
        let is_stamped = message.starts_with(&stamp) && (len < 2 * STAMP || message.ends_with(&stamp));
        assert!(len == message.len() && is_stamped, "a message arrived wrong");
        self.received += 1;
        true
    }
}

extern "C" fn send_and_receive(end: &mut End, count: u64) {
    for _ in 0..count {
        end.send();
        assert!(end.receive(), "the server has closed");
    }
}

extern "C" fn send_singly(end: &mut End, count: u64) {
    (0..count).for_each(|_| end.send());
}

extern "C" fn flush(end: &mut End) {
    end.conn.flush(Forever).unwrap();
}

fn pin(cpu: Option<&usize>) -> Result<(), Box<dyn Error>> {
    let mut set = CpuSet::new();
    set.set(*cpu.ok_or("--cpus takes two numbers, such as 0,1")?);
    Ok(sched_setaffinity(None, &set)?)
}

fn serve(run: &Run) -> Result<(), Box<dyn Error>> {
    set_parent_process_death_signal(Some(Signal::KILL))?;
    pin(run.cpus.get(1))?;
    let listener = Listener::bind(&format!("{}:0", run.host), &Options::default())?;
    println!("{}:{}", run.host, listener.port()?);
    let mut end = End::new(listener.accept(Forever)?, run.size);
    drop(listener);
    while end.receive() {
        if run.case == Case::Latency {
            end.send();
        }
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let run = Run::parse();
    if run.serve {
        return serve(&run);
    }
    let mut again = Command::new(std::env::current_exe()?);
    let mut server = again.args(std::env::args_os().skip(1)).arg("--serve").stdout(Stdio::piped()).spawn()?;
    let address =
        BufReader::new(server.stdout.take().unwrap()).lines().next().ok_or("the server did not start")??;

    pin(run.cpus.first())?;
    let mut end = End::new(Conn::connect(&address, &Options::default())?, run.size);
    let (steps, operations_per_step): (extern "C" fn(&mut End, u64), _) = match run.case {
        Case::Latency => (send_and_receive, 2),
        Case::Stream => (send_singly, 1),
    };
    // SAFETY: `end` outlives the call, which only passes it to these functions, one at a time.
    let timing = unsafe {
        measure_for(run.seconds, Workload { state: &mut end, steps, settle: flush, operations_per_step })
    };
    end.conn.close()?;
    if !server.wait()?.success() {
        return Err("the server failed".into());
    }
    println!("{}", serde_json::to_string(&timing)?);
    Ok(())
}
