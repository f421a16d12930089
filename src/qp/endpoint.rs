//! A queue pair with its completion queue and receive buffers: one end of a connection to be.

use std::net::{IpAddr, Ipv6Addr};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};

use super::{Machine, Path, QpAddress, QpState, Quirks, check_routable};
use crate::device::{Alerts, Channel, Gid, Port, Route};
use crate::domain::DomainCore;
use crate::error::{During, ErrorKind, Result, pinning_error};
use crate::memory::Slots;
use crate::message::{Greeting, Header};
use crate::options::Settings;
use crate::srq::{Arrival, Attachment, SharedQueue};
use crate::verbs::{Completions, Cq, Qp, QpKind, QpShape};
use crate::wait::Signal;

/// Where an endpoint's messages arrive.
pub enum Receives {
    Own(Slots),
    Shared(Attachment),
    /// An XRC sender receives nothing.
    None,
}

impl Receives {
    /// Takes one step of the state machine, and keeps the buffers in step with it.
    fn enter(&mut self, machine: &mut Machine, state: QpState) -> Result<()> {
        machine.enter(state)?;
        // Before RTR, so that the peer's first message finds a buffer.
        if let (QpState::Init, Self::Own(slots)) = (state, self) {
            slots.list_all();
            slots.post(|chain| machine.qp.post_recv(chain)).during("posting the receive buffers")?;
        }
        Ok(())
    }

    /// Takes the steps that are left to RTS.
    pub fn enter_rts(&mut self, machine: &mut Machine) -> Result<()> {
        while machine.state != QpState::Rts {
            self.enter(machine, machine.state.next().unwrap_or(QpState::Rts))?;
        }
        Ok(())
    }
}

pub struct Endpoint {
    // First, so that the queue pair is destroyed before the buffers that it could write.
    pub machine: Machine,
    pub cq: Arc<Cq>,
    pub receives: Receives,
    pub alerts: Arc<Alerts>,
    pub domain: Arc<DomainCore>,
    pub settings: Arc<Settings>,
    pub send_depth: u32,
    /// The messages, or on the framed wire the frames, that there are buffers for.
    pub window: u32,
    /// The payload that a buffer takes.
    pub payload: u32,
    /// Bring the events of the queue pair and its completion queue to `alerts`.
    pub routes: ([Route; 2], Arc<Channel>),
}

impl Endpoint {
    /// On a shared receive queue, and the depth of one that is made for a single XRC acceptor.
    const SHARED_WINDOW: u32 = 32;

    /// Creates the queue pair, in RESET. `signal` hears of its events.
    pub fn new(
        settings: &Arc<Settings>,
        domain: Arc<DomainCore>,
        port: Port,
        kind: QpKind,
        signal: &Arc<Signal>,
    ) -> Result<Self> {
        let device = &port.device;
        device.require(kind == QpKind::Reliable || device.has_xrc(), "XRC")?;
        let srq = match (kind, &settings.srq) {
            (QpKind::XrcSender, _) => None,
            (QpKind::XrcReceiver, None) => Some(settings.shared_queue(&domain, Self::SHARED_WINDOW)?),
            (_, srq) => srq.clone(),
        };
        let wire = settings.wire;
        let (header, smallest) = (wire.header_len(), wire.smallest_payload());
        let payload = settings.buffer_size.max(smallest).min(port.max_request.saturating_sub(header as u32));

        let deepest = (device.limits.max_qp_wr as u32).min(device.limits.max_cqe as u32 / 2);
        let send_depth = settings.send_depth.min(deepest);
        let mut window = choose_window(settings, srq.as_deref(), deepest);
        let quota = srq.as_ref().filter(|_| Quirks::of(&port).lacks_rnr_retry && wire.has_credits());
        let quota = quota.map(|srq| srq.reserve(&mut window)).transpose()?;
        let recv_depth =
            if kind == QpKind::Reliable && srq.is_none() { window + wire.spare_buffers(window) } else { 0 };

        // Every request that can be outstanding has its entry, so the queue cannot overrun.
        let (cq, channel) = match &srq {
            // A retired queue pair would keep a channel of its own open, and its SRQ's events wake its poller anyway.
            Some(srq) => (srq.channel.create_cq(send_depth)?, srq.channel.clone()),
            None => device.create_cq(send_depth + recv_depth)?,
        };
        channel.feed(signal);
        let inline = settings.inline_size.unwrap_or(u32::MAX).min(payload + header as u32);
        let mut shape =
            QpShape { kind, cq: &cq, srq: srq.as_ref().map(|srq| &srq.srq), send_depth, recv_depth, inline };
        let qp = create_as_granted(&domain, &mut shape)?;
        let send_depth = shape.send_depth;

        let alerts = Alerts::new(signal);
        let sink: Weak<Alerts> = Arc::downgrade(&alerts);
        let routes = [cq.key(), qp.key()].map(|key| device.events.route(key, sink.clone()));
        let receives = match srq {
            Some(srq) => {
                let burst = |buffers: u32| buffers as usize * (payload as usize + 4 * size_of::<Arrival>());
                // What the buffers hold is no backlog. Credits bound a framed peer, so its limit
                // only catches one that ignores them.
                let limit = if wire.has_credits() {
                    burst(4 * window)
                } else {
                    settings.backlog_limit.max(burst(srq.depth))
                };
                Receives::Shared(srq.admit(&qp, &alerts, limit, quota))
            }
            None if recv_depth == 0 => Receives::None,
            None => Receives::Own(Slots::new(&domain.pd, recv_depth, header, payload as usize)?),
        };
        let machine = Machine {
            qp,
            port,
            pkey_index: 0,
            retry_time: settings.retry_time(),
            path: None,
            state: QpState::Reset,
        };
        let settings = settings.clone();
        Ok(Self {
            machine,
            cq,
            receives,
            alerts,
            domain,
            settings,
            send_depth,
            window,
            payload,
            routes: (routes, channel),
        })
    }

    /// The shared queue that its messages arrive on, if they do.
    pub fn shared_queue(&self) -> Option<&SharedQueue> {
        if let Receives::Shared(attachment) = &self.receives { Some(&attachment.queue) } else { None }
    }

    /// Takes one step of the state machine.
    pub fn enter(&mut self, state: QpState) -> Result<()> {
        self.receives.enter(&mut self.machine, state)?;
        if state == QpState::Reset {
            Completions::new(self.cq.clone()).clear();
        }
        Ok(())
    }

    /// Takes the steps that are left to RTS.
    pub fn connect(&mut self, path: Path) -> Result<()> {
        self.machine.path = Some(path);
        self.receives.enter_rts(&mut self.machine)
    }

    /// Chooses the GID, partition and first sequence number of a queue pair that rdma_cm does not manage.
    pub fn choose_address(&mut self, peer: Option<IpAddr>) -> Result<(QpAddress, Gid)> {
        let port = &self.machine.port;
        check_routable(port)?;
        let gid = port.choose_gid(self.settings.gid, peer)?;
        let address = QpAddress {
            gid: gid.address.octets(),
            qpn: self.machine.qp.number,
            // Random, so that stray packets for an earlier queue pair of this number are not taken.
            psn: fastrand::u32(..=Path::NUMBER_MASK),
            lid: port.lid,
            mtu: port.mtu.min(self.settings.mtu).bytes() as u16,
            read_depth: port.device.read_depths().0,
        };
        self.machine.pkey_index = port.choose_pkey_index(self.settings.pkey)?;
        Ok((address, gid))
    }

    /// The path from an address that [`choose_address`](Self::choose_address) gave.
    pub fn path_between(&self, own: &QpAddress, gid: Gid, peer: &QpAddress) -> Result<Path> {
        Path::between(&self.machine.port, own, gid.index, peer, self.settings.traffic_class)
            .during(format_args!("finding a path to {}", Ipv6Addr::from(peer.gid)))
    }
}

fn choose_window(settings: &Settings, srq: Option<&SharedQueue>, deepest: u32) -> u32 {
    let (default, most) = match srq {
        Some(srq) => (Endpoint::SHARED_WINDOW, srq.depth),
        None => (settings.wire.default_window(), settings.wire.largest_window(deepest)),
    };
    settings.recv_depth.unwrap_or(default).min(most).max(*Greeting::WINDOWS.start())
}

/// A send queue this deep fits on any device that claims to take it. A deeper one may not, as some
/// count their limit in blocks, of which a request takes several, the more the more goes inline.
const SAFE_DEPTH: u32 = 512;

/// Halves a deep send queue until the device agrees.
fn create_as_granted(domain: &DomainCore, shape: &mut QpShape<'_>) -> Result<Arc<Qp>> {
    loop {
        match create_with_most_inline(domain, QpShape { ..*shape }) {
            Err(cause) if shape.send_depth > SAFE_DEPTH && cause.kind() == ErrorKind::Invalid => {
                shape.send_depth /= 2;
            }
            outcome => return outcome,
        }
    }
}

/// Verbs has no query for the inline limit, so this steps down until the device agrees. Any failure
/// may be that refusal, as some providers give it no errno.
fn create_with_most_inline(domain: &DomainCore, mut shape: QpShape<'_>) -> Result<Arc<Qp>> {
    const STEPS: [u32; 8] =
        [(64 << 10) + Header::LEN as u32, (16 << 10) + Header::LEN as u32, 220, 128, 96, 64, 32, 0];
    let refused = &domain.port.device.refused_inline;
    let wanted = shape.inline;
    let mut too_large = refused.load(Ordering::Relaxed);
    let mut cause = std::io::Error::from(std::io::ErrorKind::InvalidInput);
    for step in STEPS {
        shape.inline = step.min(wanted);
        if shape.inline >= too_large {
            continue;
        }
        match Qp::new(&domain.pd, &shape) {
            // Then the depth may be what was refused.
            Ok(qp) if shape.send_depth > SAFE_DEPTH => return Ok(qp),
            Ok(qp) => {
                refused.fetch_min(too_large, Ordering::Relaxed);
                return Ok(qp);
            }
            // Memory may be short only for now, so that says nothing of the limit.
            Err(failure) if failure.raw_os_error() == Some(libc::ENOMEM) => cause = failure,
            Err(failure) => (cause, too_large) = (failure, shape.inline),
        }
    }
    Err(pinning_error(cause, "a queue pair", None))
}
