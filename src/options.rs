//! What a program can choose, and the checks on it.

use std::ops::{Deref, RangeInclusive};
use std::sync::Arc;
use std::time::Duration;

use crate::address::host_address;
use crate::device::{GidChoice, Mtu, Port, Selector};
use crate::domain::{Domain, DomainCore};
use crate::error::{Result, ensure};
use crate::message::{Header, Wire};
use crate::srq::{SharedQueue, Srq};
use crate::wait::Timeout;

/// How two ends find each other. Both must use the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Setup {
    /// The RDMA connection manager, addressed by the IP address of an RDMA interface.
    #[default]
    Cm,
    /// A TCP connection over any network, which stays open as a sign of life.
    Tcp,
}

/// The choices for a listener, a connection, a domain, a queue pair or a shared receive queue.
/// Each takes the fields that concern it.
#[derive(Clone, Debug)]
pub struct Options {
    /// `"mlx5_0"`, `"mlx5_0:2"`, `"hardware"` or `"soft"`; else `$RDMAKIT_DEVICE`; else automatic.
    pub device: Option<String>,
    /// Shares regions between connections. By default each has its own domain.
    pub domain: Option<Domain>,
    /// Shares receive buffers between connections, which then use its domain and buffer size.
    pub srq: Option<Srq>,
    /// How the two ends find each other.
    pub setup: Setup,
    /// One message is one bare SEND, as hand-written verbs peers expect.
    pub plain: bool,
    /// The one-way XRC transport: the connector sends and the acceptor receives. Implies `plain`.
    pub xrc: bool,
    /// Sent with the connect or the accept.
    pub private_data: Vec<u8>,
    /// The payload of one receive buffer, and so the largest plain message.
    pub buffer_size: u32,
    /// Receive buffers: by default 32 for a connection, 24 if it is plain, and 256 for a shared receive queue.
    pub recv_depth: Option<u32>,
    /// Requests in flight.
    pub send_depth: u32,
    /// The most bytes to send inline. By default, as many as the device grants.
    pub inline_size: Option<u32>,
    /// The most unread bytes kept outside the receive buffers, not counting a message being received.
    pub backlog_limit: usize,
    /// The largest framed message that this end takes. The sender learns it, and refuses larger ones.
    pub max_message: u64,
    /// The most bytes that all of the process's connections keep of unfinished messages that no call
    /// is reading. Past it, the connection that keeps the most is lost.
    pub gather_limit: usize,
    /// Bounds a connect, retries included, and each handshake of a listener.
    pub connect_timeout: Timeout,
    /// Bounds the flush in a close.
    pub close_timeout: Timeout,
    /// A framed connection finds a dead path within this time, while the program waits on it.
    pub keepalive: Option<Duration>,
    /// How long the device retransmits before it gives up. By default, a quarter of the keepalive.
    pub retry: Option<Duration>,
    /// How long a wait spins before it sleeps.
    pub spin: Duration,
    /// The source GID, as an index or an address. Not with rdma_cm, where the route decides.
    pub gid: Option<String>,
    /// The largest path MTU to use: 256, 512, 1024, 2048 or 4096.
    pub mtu: Option<u32>,
    /// The partition key. Not with rdma_cm, where the interface decides.
    pub pkey: Option<u16>,
    /// The traffic class; on RoCE v2, the IP header's DSCP and ECN byte.
    pub traffic_class: u8,
}

const KEEPALIVE: Duration = Duration::from_secs(10);

impl Default for Options {
    fn default() -> Self {
        Self {
            device: None,
            domain: None,
            srq: None,
            setup: Setup::default(),
            plain: false,
            xrc: false,
            private_data: Vec::new(),
            buffer_size: 16 << 10,
            recv_depth: None,
            send_depth: 128,
            inline_size: None,
            backlog_limit: 64 << 20,
            max_message: 8 << 30,
            gather_limit: usize::try_from(10_u64 << 30).unwrap_or(usize::MAX / 4),
            connect_timeout: Duration::from_secs(10).into(),
            close_timeout: Duration::from_secs(5).into(),
            keepalive: Some(KEEPALIVE),
            retry: None,
            spin: Duration::from_micros(50),
            gid: None,
            mtu: None,
            pkey: None,
            traffic_class: 0,
        }
    }
}

// Options can name a domain and a shared receive queue, so these two constructors sit above both.
impl Domain {
    /// Opens a domain on the device that the options name, else on the one that reaches `host`.
    pub fn open(host: Option<&str>, options: &Options) -> Result<Self> {
        let settings = Settings::new(options)?;
        let host = host.map(host_address).transpose()?.flatten();
        DomainCore::new(settings.selector.port_towards(host)?, host).map(Self::from_core)
    }
}

impl Srq {
    /// Creates one in `domain`, from the options' `recv_depth`, `buffer_size` and `xrc`.
    pub fn new(domain: &Domain, options: &Options) -> Result<Self> {
        const DEFAULT_DEPTH: u32 = 256;
        Settings::new(options)?.shared_queue(domain.core()?, DEFAULT_DEPTH).map(Self::from_queue)
    }
}

/// Options that have passed their checks, with what they imply filled in.
pub(crate) struct Settings {
    options: Options,
    pub selector: Selector,
    pub domain: Option<Arc<DomainCore>>,
    pub srq: Option<Arc<SharedQueue>>,
    pub gid: GidChoice,
    pub mtu: Mtu,
    pub wire: Wire,
}

impl Settings {
    pub const BUFFER_SIZES: RangeInclusive<u32> = 1..=1 << 30;
    pub const DEPTHS: RangeInclusive<u32> = 1..=1 << 15;

    pub fn new(options: &Options) -> Result<Arc<Self>> {
        let mut options = options.clone();
        within("buffer_size", options.buffer_size, Self::BUFFER_SIZES)?;
        within("send_depth", options.send_depth, Self::DEPTHS)?;
        options.recv_depth.map(|depth| within("recv_depth", depth, Self::DEPTHS)).transpose()?;
        options.max_message = options.max_message.min(Header::MAX_VALUE);
        options.plain |= options.xrc;

        let srq = options.srq.take().map(|srq| srq.queue().cloned()).transpose()?;
        let mut domain = options.domain.take().map(|domain| domain.core().cloned()).transpose()?;
        if let Some(srq) = &srq {
            ensure!(
                domain.is_none_or(|domain| Arc::ptr_eq(&domain, &srq.domain)),
                Invalid,
                "options.srq belongs to another domain than options.domain; leave the domain out"
            );
            ensure!(
                srq.xrc == options.xrc,
                Invalid,
                "options.xrc must be as it was when the SRQ was created"
            );
            domain = Some(srq.domain.clone());
            options.buffer_size = srq.buffer_size;
        }
        let selector = match &domain {
            Some(domain) => Selector::within(&domain.port, options.device.as_deref())?,
            None => Selector::new(options.device.as_deref())?,
        };
        let gid = GidChoice::parse(options.gid.as_deref())?;
        let mtu = options.mtu.map_or(Ok(Mtu::LARGEST), Mtu::from_bytes)?;
        let wire = if options.plain { Wire::Plain } else { Wire::Framed };
        Ok(Arc::new(Self { options, selector, domain, srq, gid, mtu, wire }))
    }

    /// The domain for a connection through `port`: the shared one, or one of its own.
    pub fn domain_on(&self, port: &Port) -> Result<Arc<DomainCore>> {
        self.domain.clone().map_or_else(|| DomainCore::new(port.clone(), None), Ok)
    }

    /// A new shared receive queue with these settings.
    pub fn shared_queue(&self, domain: &Arc<DomainCore>, default_depth: u32) -> Result<Arc<SharedQueue>> {
        SharedQueue::new(domain.clone(), self.recv_depth.unwrap_or(default_depth), self.buffer_size, self.xrc)
    }

    /// How long the device retransmits. With the silence before a probe, it stays within the keepalive.
    pub fn retry_time(&self) -> Duration {
        self.retry.unwrap_or(self.keepalive.unwrap_or(KEEPALIVE).min(KEEPALIVE) / 4)
    }
}

impl Deref for Settings {
    type Target = Options;

    fn deref(&self) -> &Options {
        &self.options
    }
}

fn within(name: &str, value: u32, range: RangeInclusive<u32>) -> Result<()> {
    ensure!(
        range.contains(&value),
        Invalid,
        "options.{name} is {value}; it must be from {} to {}",
        range.start(),
        range.end()
    );
    Ok(())
}
