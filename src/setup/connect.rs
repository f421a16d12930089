//! The connector's entry.

use super::by_cm::{self, CmCall};
use super::by_tcp::TcpCall;
use super::dialer::Dialer;
use super::offer::Step;
use super::own_end::checked;
use crate::address::Address;
use crate::conn::Conn;
use crate::error::Result;
use crate::options::{Options, Setup};
use crate::wait::Signal;

impl Conn {
    /// Connects to `"host:port"` or `"[IPv6]:port"`. While nothing listens there, it tries again
    /// until the connect timeout. A framed connection has carried a message each way by the time it returns.
    pub fn connect(address: &str, options: &Options) -> Result<Self> {
        let conn = Self::start_connect(address, options)?;
        conn.finish_handshake()?;
        Ok(conn)
    }

    /// Starts to connect, and blocks only to look up a host name. A poller then reports
    /// [`CONNECTED`](crate::Events::CONNECTED) or [`CLOSED`](crate::Events::CLOSED).
    pub fn start_connect(address: &str, options: &Options) -> Result<Self> {
        let parsed = Address::parse(address)?;
        let (settings, ports) = checked(options, Step::Connect)?;
        let (mut addresses, signal) = (parsed.to_connect()?, Signal::new()?);
        if settings.setup == Setup::Cm {
            addresses = by_cm::with_loopback_replaced(&settings, &ports, addresses)?;
        }
        let dialer = Dialer::new(address, addresses, settings.connect_timeout, {
            let (settings, signal) = (settings.clone(), signal.clone());
            move |peer| match settings.setup {
                Setup::Cm => Ok(Box::new(CmCall::start(&settings, &signal, peer)?)),
                Setup::Tcp => Ok(Box::new(TcpCall::start(&settings, &signal, peer)?)),
            }
        });
        Ok(Self::dialing(signal, &settings, Box::new(dialer)))
    }
}
