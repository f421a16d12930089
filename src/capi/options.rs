//! The options struct, where zero means the default.

use std::ffi::{c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::time::Duration;

use super::errors::{RDK_FOREVER, RDK_OFF};
use super::ffi;
use super::shared::{rdk_domain, rdk_srq};
use crate::error::{Result, bail, ensure};
use crate::{Options, Setup, Timeout};

/// How two ends find each other. Both must use the same.
#[repr(C)]
#[allow(dead_code, reason = "only C makes the values")]
pub enum rdk_setup {
    /// The RDMA connection manager, addressed by the IP address of an RDMA interface.
    RDK_SETUP_CM,
    /// A TCP connection over any network, which stays open as a sign of life.
    RDK_SETUP_TCP,
}

/// Choices, which are copied. NULL, or a zero field, means the default; `RDK_OFF` means none.
#[repr(C)]
pub struct rdk_options {
    /// "mlx5_0", "mlx5_0:2", "hardware" or "soft"; else `$RDMAKIT_DEVICE`; else automatic.
    pub device: *const c_char,
    /// Shares regions between connections. By default each has its own domain.
    pub domain: *mut rdk_domain,
    pub setup: MaybeUninit<rdk_setup>,
    /// One message is one bare SEND, as hand-written verbs peers expect.
    pub plain: bool,
    /// The one-way XRC transport: the connector sends and the acceptor receives. Implies `plain`.
    pub xrc: bool,
    /// The partition key. Not with rdma_cm, where the interface decides.
    pub pkey: u16,
    /// Sent with the connect (48 bytes at most; plain, 56) or the accept (188; plain, 196; XRC, 192).
    pub private_data: *const c_void,
    pub private_data_len: usize,
    /// Shares receive buffers between connections, which then use its domain and buffer size.
    pub srq: *mut rdk_srq,
    /// The source GID, as an index ("3") or an address. Not with rdma_cm, where the route decides.
    pub gid: *const c_char,
    /// The most unread bytes kept outside the receive buffers: 64 MiB, or `RDK_OFF`.
    pub backlog_limit: i64,
    /// The largest framed message that this end takes: 8 GiB, or `RDK_OFF` for 16 TiB.
    pub max_message: i64,
    /// The most bytes that the whole process keeps of unfinished messages that no call is reading.
    /// Past it, the connection that keeps the most is lost: 10 GiB, or `RDK_OFF`.
    pub gather_limit: i64,
    /// The payload of one receive buffer, and so the largest plain message: 16 KiB.
    pub buffer_size: c_int,
    /// Receive buffers: 32 for a connection, 24 if it is plain, 256 for an SRQ. A plain peer may send
    /// this many unread messages at once.
    pub recv_depth: c_int,
    /// Requests in flight, and posted operations that have not been polled: 128.
    pub send_depth: c_int,
    /// The most bytes to send inline: as many as the device grants, or `RDK_OFF`.
    pub inline_size: c_int,
    /// Bounds a connect with its retries, and each handshake of a listener: 10 s, or `RDK_FOREVER`.
    pub connect_timeout_ms: c_int,
    /// Bounds the flush in `rdk_close`: 5 s, or `RDK_FOREVER`.
    pub close_timeout_ms: c_int,
    /// A framed connection that is waited on finds a dead path within this: 10 s, or `RDK_OFF`.
    pub keepalive_ms: c_int,
    /// How long the device retransmits before it gives up: a quarter of the keepalive, at most 2.5 s.
    pub retry_ms: c_int,
    /// How long a wait spins before it sleeps: 50 microseconds, or `RDK_OFF`.
    pub spin_us: c_int,
    /// The largest path MTU to use: 256, 512, 1024, 2048 or 4096.
    pub mtu: c_int,
    /// The traffic class, up to 255; on RoCE v2, the IP header's DSCP and ECN byte.
    pub traffic_class: c_int,
    /// Room to grow. It must be zero.
    pub reserved: [u8; 124],
}

/// An option where zero is the default, which gives `None`, and `RDK_OFF` means `off` if there is one.
fn number<T: TryFrom<i64>>(name: &str, value: impl Into<i64>, off: Option<T>) -> Result<Option<T>> {
    let value = value.into();
    match T::try_from(value) {
        _ if value == 0 => Ok(None),
        Ok(number) if value > 0 => Ok(Some(number)),
        _ if value == RDK_OFF.into() && off.is_some() => Ok(off),
        _ => bail!(Invalid, "options.{name} is {value}, which is out of its range; 0 is the default"),
    }
}

fn limit(name: &str, milliseconds: c_int) -> Result<Option<Timeout>> {
    match milliseconds {
        RDK_FOREVER | RDK_OFF => Ok(Some(Timeout::Forever)),
        _ => Ok(number(name, milliseconds, None)?.map(|limit| Duration::from_millis(limit).into())),
    }
}

pub(super) unsafe fn read(options: *const rdk_options) -> Result<Options> {
    let defaults = Options::default();
    // SAFETY: null or valid, by the caller's contract.
    let Some(given) = (unsafe { options.as_ref() }) else { return Ok(defaults) };
    ensure!(
        given.reserved.iter().all(|&byte| byte == 0),
        Invalid,
        "options.reserved is not zero: start from `rdk_options options = {{0}}`, or upgrade the library"
    );
    // SAFETY: the pointers in it are null or valid too.
    let (device, gid, private_data, domain, srq) = unsafe {
        (
            ffi::optional_text(given.device, "options.device")?,
            ffi::optional_text(given.gid, "options.gid")?,
            ffi::bytes(given.private_data, given.private_data_len, "options.private_data")?,
            given.domain.as_ref(),
            given.srq.as_ref(),
        )
    };
    const TOO_LONG_TO_COPY: usize = 1 << 16;
    ensure!(
        private_data.len() < TOO_LONG_TO_COPY,
        Invalid,
        "private data of {} bytes is too long",
        private_data.len()
    );
    Ok(Options {
        device: device.map(String::from),
        domain: domain.map(|domain| domain.domain.clone()),
        srq: srq.map(|srq| srq.0.clone()),
        setup: ffi::choice(&given.setup, &[Setup::Cm, Setup::Tcp], "options.setup")?,
        plain: given.plain,
        xrc: given.xrc,
        private_data: private_data.to_vec(),
        buffer_size: number("buffer_size", given.buffer_size, None)?.unwrap_or(defaults.buffer_size),
        recv_depth: number("recv_depth", given.recv_depth, None)?,
        send_depth: number("send_depth", given.send_depth, None)?.unwrap_or(defaults.send_depth),
        inline_size: number("inline_size", given.inline_size, Some(0))?,
        backlog_limit: number("backlog_limit", given.backlog_limit, Some(0))?
            .unwrap_or(defaults.backlog_limit),
        max_message: number("max_message", given.max_message, Some(u64::MAX))?
            .unwrap_or(defaults.max_message),
        gather_limit: number("gather_limit", given.gather_limit, Some(usize::MAX))?
            .unwrap_or(defaults.gather_limit),
        connect_timeout: limit("connect_timeout_ms", given.connect_timeout_ms)?
            .unwrap_or(defaults.connect_timeout),
        close_timeout: limit("close_timeout_ms", given.close_timeout_ms)?.unwrap_or(defaults.close_timeout),
        keepalive: match limit("keepalive_ms", given.keepalive_ms)? {
            Some(Timeout::After(bound)) => Some(bound),
            Some(Timeout::Forever) => None,
            None => defaults.keepalive,
        },
        retry: number("retry_ms", given.retry_ms, None)?.map(Duration::from_millis),
        spin: number("spin_us", given.spin_us, Some(0))?.map_or(defaults.spin, Duration::from_micros),
        gid: gid.map(String::from),
        mtu: number("mtu", given.mtu, None)?,
        pkey: (given.pkey != 0).then_some(given.pkey),
        traffic_class: number("traffic_class", given.traffic_class, Some(0))?
            .unwrap_or(defaults.traffic_class),
    })
}
