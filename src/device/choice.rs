//! Turns a device option into a provider, and picks a port from it.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::diagnosis::{NO_PROVIDER, kernel_devices, node_problem};
use super::{Device, Port};
use crate::cm;
use crate::error::{During, Error, ErrorKind, Result, bail, ensure, error};
use crate::verbs::{CmRoute, Provider};

/// A device's name, and the device or why it does not open.
pub type Opened = (String, Result<Arc<Device>>);

/// The ports that a program allows.
#[derive(Clone)]
pub struct Selector {
    pub provider: &'static Provider,
    name: Option<String>,
    port: Option<u8>,
}

impl Selector {
    /// From `device`, else `$RDMAKIT_DEVICE`, else automatic.
    pub fn new(device: Option<&str>) -> Result<Self> {
        let from_environment = std::env::var_os("RDMAKIT_DEVICE").unwrap_or_default();
        let from_environment = from_environment.to_string_lossy();
        let text = [device.unwrap_or_default(), &from_environment]
            .into_iter()
            .map(str::trim)
            .find(|text| !text.is_empty());
        let text = text.unwrap_or("auto");
        let (name, port) = match text.split_once(':').map(|(name, port)| (name.trim(), port.trim().parse())) {
            None => (text, None),
            Some((name, Ok(port @ 1..))) => (name, Some(port)),
            Some(_) => {
                bail!(Invalid, r#"device {text:?} has a bad port; write a number from 1, as in "mlx5_0:1""#)
            }
        };
        let lower = name.to_ascii_lowercase();
        let (provider, name) = match lower.as_str() {
            "auto" => (automatic(), None),
            "soft" => (Provider::embedded(), None),
            "hardware" if Provider::is_preloaded() => {
                bail!(NoDevice, "under `rdmakit run` there is no hardware")
            }
            "hardware" => (Provider::system(), None),
            _ if lower.strip_prefix("soft").is_some_and(|number| number.parse::<u8>().is_ok()) => {
                (Provider::embedded(), Some(lower))
            }
            _ => (Provider::system(), Some(name.to_owned())),
        };
        Ok(Self { provider, name, port })
    }

    /// The device of a domain, which `device` may narrow to one port but not contradict.
    pub fn within(port: &Port, device: Option<&str>) -> Result<Self> {
        let mut selector =
            Self { provider: port.device.context.provider, name: Some(port.device.name.clone()), port: None };
        if let Some(device) = device.filter(|device| !device.trim().is_empty()) {
            let named = Self::new(Some(device))?;
            ensure!(
                named.provider == selector.provider && named.allows_device(&port.device.name),
                Invalid,
                "options.device is {device:?}, but the domain is on {port}"
            );
            selector.port = named.port;
        }
        Ok(selector)
    }

    /// Whether the program named one device.
    pub fn is_named(&self) -> bool {
        self.name.is_some()
    }

    fn allows_device(&self, name: &str) -> bool {
        self.name.as_ref().is_none_or(|wanted| wanted.eq_ignore_ascii_case(name))
    }

    /// The allowed devices that open. It is an error if there is none.
    pub fn devices(&self) -> Result<Vec<Arc<Device>>> {
        self.survey(|device, _| vec![device])
    }

    /// The allowed ports that are up. It is an error if there is none.
    pub fn ports(&self) -> Result<Vec<Port>> {
        self.survey(|device, problems| {
            let count = device.limits.phys_port_cnt;
            let mut ports = Vec::new();
            for number in self.port.map_or(1..=count, |port| port..=port) {
                let port = match number {
                    _ if number > count => Err(error!(NoDevice, "the device has only {count} port(s)")),
                    _ => Port::query(&device, number).and_then(|port| port.check_active().map(|()| port)),
                };
                match port {
                    Ok(port) => ports.push(port),
                    Err(cause) => problems.push(cause.during(format_args!("{}:{number}", device.name))),
                }
            }
            ports
        })
    }

    /// The allowed port that reaches `peer`, else the first.
    pub fn port_towards(&self, peer: Option<IpAddr>) -> Result<Port> {
        self.port_and_reason(peer).map(|(port, _)| port)
    }

    /// The port for traffic to `peer`, and why it is that one.
    pub fn port_and_reason(&self, peer: Option<IpAddr>) -> Result<(Port, &'static str)> {
        Ok(self.best_of(self.ports()?, peer))
    }

    /// The one of `ports` that reaches `peer`, else the first, and why. There is at least one.
    pub fn best_of(&self, mut ports: Vec<Port>, peer: Option<IpAddr>) -> (Port, &'static str) {
        let route = peer.filter(|_| ports.len() > 1).and_then(|peer| cm::route_towards(self.provider, peer));
        let owner = route.and_then(|route| ports.iter().position(|port| port.is_on(&route)));
        let reason = match (owner, ports.len()) {
            (Some(_), _) => "the route to the peer goes through it",
            (None, 1) if self.is_named() => "it was asked for by name",
            (None, 1) => "it is the only port that is up",
            (None, _) => "it is the first port that is up",
        };
        (ports.swap_remove(owner.unwrap_or(0)), reason)
    }

    /// The port that rdma_cm has chosen, if it is allowed.
    pub fn admit(&self, route: &CmRoute) -> Result<Port> {
        let name = route.device.as_deref().ok_or_else(|| error!(Unreachable, "rdma_cm found no device"))?;
        ensure!(
            self.allows_device(name) && self.port.is_none_or(|port| port == route.port),
            Unreachable,
            "the route goes through {name}:{}, not through the device that the options or their domain name",
            route.port
        );
        Port::query(&Device::open(self.provider, name).during(name)?, route.port)
    }

    /// Each allowed device, opened or with what prevents that, and then the names of all the others.
    pub fn open_each(&self) -> Result<(Vec<Opened>, Vec<String>)> {
        let is_kernel = self.provider != Provider::embedded();
        let listed = match self.provider.device_names() {
            // Without the kernel's verbs module libibverbs fails to list; the diagnosis below says more.
            Err(cause) if is_kernel && cause.raw_os_error() == Some(libc::ENOSYS) => Vec::new(),
            // The embedded device fails to list only for a bad setting, which errno cannot name.
            Err(cause) if !is_kernel => {
                return Err(Provider::embedded_settings_error().unwrap_or(cause.into()));
            }
            listed => listed.during("listing devices")?,
        };
        let unlisted = kernel_devices().into_iter().filter(|name| is_kernel && !listed.contains(name));
        let (allowed, others): (Vec<_>, _) =
            listed.iter().cloned().chain(unlisted).partition(|name| self.allows_device(name));
        let open = |name: String| {
            let device = match listed.contains(&name) {
                true => Device::open(self.provider, &name),
                false => Err(error!(NoDevice, "{NO_PROVIDER}")),
            };
            let node = (is_kernel && device.is_err()).then(|| node_problem(&name)).flatten();
            (name, node.map_or(device, |problem| Err(error!(NoDevice, "{problem}"))))
        };
        Ok((allowed.into_iter().map(open).collect(), others))
    }

    /// Collects what `inspect` finds on each allowed device. With nothing found, lists why.
    fn survey<T>(&self, inspect: impl Fn(Arc<Device>, &mut Vec<Error>) -> Vec<T>) -> Result<Vec<T>> {
        let (allowed, others) = self.open_each()?;
        let (mut found, mut problems) = (Vec::new(), Vec::new());
        for (name, device) in allowed {
            match device {
                Ok(device) => found.extend(inspect(device, &mut problems)),
                Err(cause) => problems.push(cause.during(name)),
            }
        }
        // That is the process's trouble, and says nothing of the device.
        if let Some(cause) = problems.iter().find(|cause| cause.kind() == ErrorKind::NoMemory) {
            return Err(cause.clone());
        }
        if !found.is_empty() {
            return Ok(found);
        }
        let problems: Vec<_> = problems.iter().map(Error::to_string).collect();
        let reason = match (&self.name, others) {
            _ if !problems.is_empty() => format!("no usable device: {}", problems.join(". ")),
            (Some(name), all) if all.is_empty() => {
                format!("no device is named {name:?}: the kernel shows none")
            }
            (Some(name), all) => format!("no device is named {name:?}, only {}", all.join(", ")),
            (None, _) => "the kernel shows no RDMA device".to_owned(),
        };
        let is_kernel = self.provider != Provider::embedded();
        let remedy =
            if is_kernel { ". To work within this machine without one, set RDMAKIT_DEVICE=soft" } else { "" };
        bail!(NoDevice, "{reason}{remedy}")
    }
}

/// Hardware if the kernel shows any, even if unusable: a silent fallback would hide a broken machine.
fn automatic() -> &'static Provider {
    static ANNOUNCED: AtomicBool = AtomicBool::new(false);
    if Provider::is_preloaded() || !kernel_devices().is_empty() {
        return Provider::system();
    }
    if !ANNOUNCED.swap(true, Relaxed) {
        crate::logging::announce(
            "no RDMA device found; using the embedded one, which reaches only this machine",
        );
    }
    Provider::embedded()
}
