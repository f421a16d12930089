//! What stays of a setup for the life of its connection, as a sign of the peer's life.

use std::net::{Shutdown, TcpStream};

use rdma_sys::rdma_cm_event_type::*;

use crate::cm;
use crate::wait::Watch;

pub enum Link {
    Cm(cm::Id),
    /// After the records, the connector sends one byte when its queue pair is ready.
    Tcp(Watch<TcpStream>),
    Manual,
}

/// What a link has said since it was last asked.
#[derive(Default)]
pub struct News {
    /// The connector's queue pair is ready.
    pub established: bool,
    pub down: bool,
}

impl Link {
    pub fn news(&mut self) -> News {
        let mut news = News::default();
        match self {
            Self::Cm(id) => {
                while let Some((event, _)) = id.next_event() {
                    match event.kind {
                        RDMA_CM_EVENT_ESTABLISHED => news.established = true,
                        RDMA_CM_EVENT_ADDR_CHANGE => {}
                        _ => news.down = true,
                    }
                }
            }
            // At most the one byte and the end can be waiting. More is not the peer that we know.
            Self::Tcp(socket) => loop {
                match rustix::io::read(&socket.file, &mut [0; 2]) {
                    Ok(1) if !news.established => news.established = true,
                    Err(rustix::io::Errno::AGAIN) => break,
                    _ => break news.down = true,
                }
            },
            Self::Manual => {}
        }
        news
    }

    /// Tells the peer that this end is gone. It fails only if the link is down already.
    pub fn hang_up(&self) {
        let _ = match self {
            Self::Cm(id) => id.disconnect(),
            Self::Tcp(socket) => socket.file.shutdown(Shutdown::Both),
            Self::Manual => Ok(()),
        };
    }
}
