//! The server of `ping`, `bench` and `doctor`. Each client has a thread, and can fail only that.

use std::fmt::{self, Display, Formatter};
use std::net::SocketAddr;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::Duration;

use rdmakit::{Access, Conn, ErrorKind, Listener, Options, Request, Timeout};
use serde::{Deserialize, Serialize};

use super::{Job, loops};
use crate::failure::Failure;
use crate::output::{Format, complain};
use crate::units;

/// Further callers wait. With the largest size, this bounds the server's memory.
const MOST_CLIENTS: usize = 8;
const PAUSE_WHEN_SHORT_OF_MEMORY: Duration = Duration::from_millis(200);

#[derive(Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    Listening { port: u16 },
    Started { client: SocketAddr, job: String },
    Failed { client: SocketAddr, error: String },
}

impl Display for Event {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Listening { port } => {
                write!(out, "Listening on port {port} for ping, bench and doctor. Ctrl-C stops.")
            }
            Self::Started { client, job } => write!(out, "{client}: {job}"),
            Self::Failed { client, error } => write!(out, "{client}: failed: {error}"),
        }
    }
}

/// A client's place, which is free again when this is dropped.
struct Place(SyncSender<()>);

impl Drop for Place {
    fn drop(&mut self) {
        // Nobody receives once the listener has failed.
        let _ = self.0.send(());
    }
}

/// Returns only if the listener fails.
pub fn serve(address: &str, options: Options, max_size: u64, format: Format) -> Result<u8, Failure> {
    let listener = Listener::bind(address, &Options { max_message: max_size.max(1), ..options })?;
    format.print(&Event::Listening { port: listener.port()? })?;
    let (freed, free_places) = sync_channel(MOST_CLIENTS);
    (0..MOST_CLIENTS).for_each(|_| drop(Place(freed.clone())));
    loop {
        let place = free_places.recv().map(|()| Place(freed.clone())).expect("a sender is alive");
        let request = match listener.request(Timeout::Forever) {
            Err(cause) if cause.kind() == ErrorKind::NoMemory => {
                complain(cause);
                std::thread::sleep(PAUSE_WHEN_SHORT_OF_MEMORY);
                continue;
            }
            request => request?,
        };
        let started = std::thread::Builder::new().spawn(move || {
            let _place = place;
            serve_client(request, max_size, format).unwrap_or_else(|failure| complain(failure.why));
        });
        if let Err(cause) = started {
            complain(format_args!("cannot start a thread for a client: {cause}"));
        }
    }
}

fn serve_client(request: Request, max_size: u64, format: Format) -> Result<(), Failure> {
    let client = request.peer()?;
    let served = admit(request, max_size).and_then(|(conn, job)| {
        format.print(&Event::Started { client, job: job.to_string() })?;
        loops::follow(conn, job)
    });
    served.or_else(|failure| format.print(&Event::Failed { client, error: failure.why }))
}

fn admit(request: Request, max_size: u64) -> Result<(Conn, Job), Failure> {
    match vet(&request, max_size) {
        Ok(job) => Ok((request.accept(None)?, job)),
        Err(refusal) => {
            request.reject(&refusal.why);
            Err(refusal)
        }
    }
}

fn vet(request: &Request, max_size: u64) -> Result<Job, Failure> {
    let job = Job::decode(request.private_data()?).ok_or_else(|| {
        Failure::failed("this server is only for rdmakit ping, bench and doctor of its own version")
    })?;
    if job.size > max_size {
        let limit = units::size(max_size);
        return Err(Failure::failed(format!(
            "the server takes at most {limit}; start it with a larger --max-size"
        )));
    }
    // A trial, because only a refusal can tell the client why.
    if job.case.is_one_sided() {
        request.domain()?.alloc(job.size.max(1) as usize, Access::empty())?;
    }
    Ok(job)
}
