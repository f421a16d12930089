//! What stays of a setup for the life of its connection, as a sign of the peer's life.

use std::io::ErrorKind;
use std::net::{Shutdown, TcpStream};

use rdma_sys::rdma_cm_event_type::{self, *};

use crate::cm;
use crate::wait::Watch;

pub enum Link {
    Cm(cm::Id),
    /// After the records, the connector sends one byte when its queue pair is ready.
    Tcp(Watch<TcpStream>),
    Manual,
}

/// What a link has said since it was last asked.
#[derive(Default, Debug, PartialEq, Eq)]
pub struct News {
    /// The connector's queue pair is ready.
    pub established: bool,
    pub loss: Option<Loss>,
}

/// Why a link is down, as far as it can tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    Disconnected,
    DeviceRemoved,
    /// The TCP connection failed in this way, which was not the peer's doing.
    Broken(ErrorKind),
}

impl Link {
    pub fn news(&mut self, is_established: bool) -> News {
        let mut news = News::default();
        match self {
            Self::Cm(id) => {
                while let Some((event, _)) = id.next_event() {
                    news.add(event.kind, is_established);
                }
            }
            // At most the one byte and the end can be waiting. More is not the peer that we know.
            Self::Tcp(socket) => {
                news.loss = loop {
                    match rustix::io::read(&socket.file, &mut [0; 2]).map_err(|cause| cause.kind()) {
                        Ok(1) if !news.established => news.established = true,
                        Err(ErrorKind::WouldBlock) => break None,
                        Ok(_) | Err(ErrorKind::ConnectionReset) => break Some(Loss::Disconnected),
                        Err(kind) => break Some(Loss::Broken(kind)),
                    }
                }
            }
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

impl News {
    fn add(&mut self, event: rdma_cm_event_type::Type, is_established: bool) {
        match event {
            RDMA_CM_EVENT_ESTABLISHED => self.established = true,
            RDMA_CM_EVENT_ADDR_CHANGE => {}
            // The kernel says this when the next hop's MAC address changes. Traffic shows whether the path still works.
            RDMA_CM_EVENT_UNREACHABLE if is_established || self.established => {}
            RDMA_CM_EVENT_DEVICE_REMOVAL => self.loss = Some(Loss::DeviceRemoved),
            _ => self.loss = self.loss.or(Some(Loss::Disconnected)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_disconnect_is_blamed_on_the_peer() {
        let loss = |events: &[rdma_cm_event_type::Type], is_established| {
            let mut news = News::default();
            events.iter().for_each(|&event| news.add(event, is_established));
            news.loss
        };
        assert_eq!(loss(&[RDMA_CM_EVENT_UNREACHABLE], true), None);
        assert_eq!(loss(&[RDMA_CM_EVENT_UNREACHABLE], false), Some(Loss::Disconnected));
        assert_eq!(loss(&[RDMA_CM_EVENT_DISCONNECTED], true), Some(Loss::Disconnected));
        assert_eq!(
            loss(&[RDMA_CM_EVENT_DEVICE_REMOVAL, RDMA_CM_EVENT_DISCONNECTED], true),
            Some(Loss::DeviceRemoved)
        );
    }
}
