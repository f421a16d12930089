//! A caller that waits for the program's yes or no.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;

use once_cell::sync::OnceCell;
use parking_lot::Mutex;

use super::by_tcp::TcpRequest;
use super::cm_listener::CmRequest;
use super::offer::{Offer, Step, encode_refusal};
use super::own_end::own_offer;
use crate::conn::{Conn, Connected, Ends, Link};
use crate::device::{LinkLayer, Port};
use crate::domain::Domain;
use crate::error::{Error, ErrorKind, Result, error};
use crate::options::Settings;
use crate::qp::Endpoint;
use crate::verbs::{QpKind, ThisProcess};
use crate::wait::Signal;

/// The way back to a caller.
pub enum Caller {
    Cm(CmRequest),
    Tcp(TcpRequest),
}

impl Caller {
    fn address(&self) -> Option<SocketAddr> {
        match self {
            Self::Cm(request) => request.peer(),
            Self::Tcp(request) => Some(request.swap.peer),
        }
    }

    /// Tells the caller why not. That can fail only if it is gone, and then it need not know.
    fn refuse(self, settings: &Settings, cause: &Error) {
        log::info!(
            "refusing {}: {cause}",
            self.address().map_or("a caller".into(), |address| address.to_string())
        );
        let private_data = encode_refusal(settings, cause);
        let _ = match self {
            Self::Cm(request) => request.reject(&private_data),
            Self::Tcp(request) => request.reject(settings, &private_data),
        };
    }
}

/// A connect request. Dropping it rejects it.
pub struct Request(ThisProcess<Pending>);

struct Pending {
    caller: Mutex<Option<Caller>>,
    address: Option<SocketAddr>,
    settings: Arc<Settings>,
    port: Port,
    offer: Offer,
    domain: OnceCell<Domain>,
}

impl Request {
    /// Reads a caller's offer. One that the listener cannot serve is refused, and gives the cause.
    pub(super) fn read(settings: &Arc<Settings>, mut caller: Caller) -> Result<Self> {
        let read = match &mut caller {
            Caller::Cm(request) => request.read(settings),
            Caller::Tcp(request) => request.read(settings),
        };
        let (port, offer) = match read {
            Ok(read) => read,
            Err(cause) => {
                caller.refuse(settings, &cause);
                return Err(cause);
            }
        };
        let (address, caller, settings) = (caller.address(), Mutex::new(Some(caller)), settings.clone());
        Ok(Self(ThisProcess::new(Pending {
            caller,
            address,
            settings,
            port,
            offer,
            domain: OnceCell::new(),
        })))
    }

    /// The caller's address.
    pub fn peer(&self) -> Result<SocketAddr> {
        self.0.get()?.address.ok_or_else(|| error!(NotSupported, "the caller has no IP address"))
    }

    /// What the caller sent with its connect. On a plain connection it may be padded.
    pub fn private_data(&self) -> Result<&[u8]> {
        Ok(&self.0.get()?.offer.private_data)
    }

    /// The domain that the connection will have, for regions whose names go with the accept.
    pub fn domain(&self) -> Result<&Domain> {
        let pending = self.0.get()?;
        pending.domain.get_or_try_init(|| pending.settings.domain_on(&pending.port).map(Domain::from_core))
    }

    /// Accepts, and waits for the handshake. `private_data` replaces the listener's.
    pub fn accept(self, private_data: Option<&[u8]>) -> Result<Conn> {
        let conn = self.start_accept(private_data)?;
        conn.finish_handshake()?;
        Ok(conn)
    }

    /// Accepts without waiting. A poller then reports [`CONNECTED`](crate::Events::CONNECTED) or
    /// [`CLOSED`](crate::Events::CLOSED).
    pub fn start_accept(self, private_data: Option<&[u8]>) -> Result<Conn> {
        let pending = self.0.get()?;
        let settings = &pending.settings;
        let mut caller =
            pending.caller.lock().take().ok_or_else(|| error!(Internal, "a request was answered twice"))?;
        let (endpoint, ends) = match self.answer(&mut caller, private_data.unwrap_or(&settings.private_data))
        {
            Ok(answered) => answered,
            Err(cause) => {
                caller.refuse(settings, &cause);
                return Err(cause.during("accepting"));
            }
        };
        let link = match caller {
            Caller::Cm(request) => Link::Cm(request.id),
            Caller::Tcp(request) => Link::Tcp(request.swap.socket),
        };
        Ok(Conn::new(Connected { endpoint, link, peer: pending.offer.clone().into_peer(ends, true) }))
    }

    fn answer(&self, caller: &mut Caller, private_data: &[u8]) -> Result<(Endpoint, Ends)> {
        let Pending { settings, port, offer, .. } = self.0.get()?;
        Offer::check_len(settings, Step::Accept, private_data.len())?;
        let kind = if settings.xrc { QpKind::XrcReceiver } else { QpKind::Reliable };
        let domain = self.domain()?.core()?.clone();
        let mut endpoint = Endpoint::new(settings, domain, port.clone(), kind, &Signal::new()?)?;
        let own = own_offer(&endpoint, private_data)?;
        let ends = match caller {
            Caller::Cm(request) => request.answer(&mut endpoint, &own, offer),
            Caller::Tcp(request) => request.answer(&mut endpoint, &own),
        }?;
        Ok((endpoint, ends))
    }

    /// Rejects. The caller's error quotes the first 140 bytes of `reason`.
    pub fn reject(self, reason: &str) {
        if let Some(pending) = self.0.if_ours() {
            pending.refuse(reason);
        }
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request").field("peer", &self.peer().ok()).finish_non_exhaustive()
    }
}

impl Pending {
    fn refuse(&self, reason: &str) {
        // On iWARP a rejection without private data looks like a port where nothing listens yet.
        let needs_reason = self.settings.plain && self.port.link == LinkLayer::Iwarp;
        let reason = if reason.is_empty() && needs_reason { "no reason is given" } else { reason };
        if let Some(caller) = self.caller.lock().take() {
            caller.refuse(&self.settings, &Error::new(ErrorKind::Refused, reason.to_owned()));
        }
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        self.refuse("");
    }
}
