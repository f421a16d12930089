//! The checks that need no peer.

use rdmakit::survey::{Choice, PortFindings, Survey};
use rdmakit::{Access, Domain, LinkLayer, Options, PortInfo};
use rustix::process::{Resource, getrlimit};

use super::finding::{Finding, Verdict};
use super::soft_roce;
use crate::devices::link_name;
use crate::failure::in_command_terms;
use crate::units;

/// More than the usual default limit of 8 MiB, which few programs stay within.
const TRIAL_REGION: u64 = 16 << 20;
/// Room for the IP, UDP and InfiniBand headers around a RoCE payload.
const ROCE_HEADERS: u32 = 104;

pub fn check_devices(survey: &Survey, tcp_setup: bool) -> Vec<Finding> {
    // A device that nothing needs may be unplugged on purpose.
    let unusable = if survey.choice.is_ok() { Verdict::Warning } else { Verdict::Problem };
    let mut findings = vec![check_drivers(survey)];
    for (name, device) in &survey.devices {
        let device = match device {
            Ok(device) => device,
            Err(cause) => {
                findings.push(Finding::from_error("device", unusable, format_args!("{name}: {cause}")));
                continue;
            }
        };
        findings.push(Finding::ok("device", format!("{name} opens")));
        for (info, port) in device.info.ports.iter().zip(&device.ports) {
            let label = format!("{name}:{}", info.number);
            if let Err(cause) = &port.state {
                findings.push(Finding::from_error("port", unusable, format_args!("{label}: {cause}")));
                continue;
            }
            findings.push(Finding::ok("port", format!("{label} is up, on {}", link_name(info.link))));
            let is_chosen =
                survey.choice.as_ref().is_ok_and(|it| (&it.device, it.port) == (name, info.number));
            findings.extend(check_address(&label, info, port, is_chosen && !tcp_setup));
            findings.push(check_mtu(&label, info, port));
        }
    }
    // A failed choice would only repeat the problems that caused it.
    if survey.choice.is_ok() || findings.iter().all(|finding| finding.verdict != Verdict::Problem) {
        findings.push(check_choice(survey));
    }
    findings
}

fn check_drivers(survey: &Survey) -> Finding {
    let hardware = Survey::take(None, &Options { device: Some("hardware".into()), ..Options::default() });
    let names: Option<Vec<_>> =
        hardware.ok().map(|it| it.devices.into_iter().map(|(name, _)| name).collect());
    let (verdict, consequence) = match (names, survey.embedded) {
        (Some(names), false) if !names.is_empty() => {
            return Finding::ok("driver", format!("the kernel shows {}", names.join(", ")));
        }
        (Some(names), true) if names.is_empty() => {
            (Verdict::Warning, ", and the embedded one reaches only this machine")
        }
        (_, true) => {
            return Finding::ok("driver", "the embedded device was asked for, and needs none".into());
        }
        (_, false) => (Verdict::Problem, ""),
    };
    let remedy = "load your RDMA NIC's driver (such as mlx5_ib, irdma or bnxt_re), or set up Soft-RoCE:";
    let detail = format!("the kernel shows no RDMA device{consequence}");
    Finding { commands: soft_roce::commands(), ..Finding::new("driver", verdict, detail, remedy) }
}

fn check_address(label: &str, info: &PortInfo, port: &PortFindings, is_needed: bool) -> Option<Finding> {
    let addresses: Vec<_> = port.addresses.iter().map(ToString::to_string).collect();
    Some(match info.link {
        LinkLayer::InfiniBand => Finding::ok("address", format!("{label} has LID {}", info.lid)),
        LinkLayer::Roce if !addresses.is_empty() => {
            Finding::ok("address", format!("{label} has {}", addresses.join(", ")))
        }
        LinkLayer::Roce => Finding::new(
            "address",
            if is_needed { Verdict::Problem } else { Verdict::Warning },
            format!("{label} has no routable IP address, which rdma_cm needs"),
            format!("give its interface one: ip address add ADDRESS/PREFIX dev {}", interface(port)),
        ),
        _ => return None,
    })
}

fn check_mtu(label: &str, info: &PortInfo, port: &PortFindings) -> Finding {
    let (mtu, most) = (info.mtu, port.max_mtu);
    if mtu >= most {
        return Finding::ok("mtu", format!("{label} has {mtu}"));
    }
    let remedy = match info.link {
        LinkLayer::InfiniBand => "raise it in the subnet manager's partition settings".to_owned(),
        _ => format!(
            "if every switch and peer takes jumbo frames: ip link set {} mtu {}",
            interface(port),
            most + ROCE_HEADERS
        ),
    };
    Finding::new(
        "mtu",
        Verdict::Warning,
        format!("{label} has {mtu} of a possible {most}, which costs bandwidth"),
        remedy,
    )
}

fn interface(port: &PortFindings) -> String {
    soft_roce::shell_word(port.interface.as_deref())
}

fn check_choice(survey: &Survey) -> Finding {
    const LISTED: &str = "use one that `rdmakit devices` lists";
    match &survey.choice {
        Ok(Choice { device, port, reason, gid: Ok((gid, _)), .. }) => {
            Finding::ok("choice", format!("{device}:{port} with GID {}, because {reason}", gid.index))
        }
        Ok(Choice { gid: Err(cause), .. }) | Err(cause) => {
            Finding::from_error_or("choice", Verdict::Problem, in_command_terms(cause), LISTED)
        }
    }
}

/// Registers memory, because the limit alone does not tell: it binds neither root nor the embedded device.
pub fn check_locked_memory(choice: &Choice, embedded: bool) -> Finding {
    let options =
        Options { device: Some(format!("{}:{}", choice.device, choice.port)), ..Options::default() };
    let region =
        Domain::open(None, &options).and_then(|domain| domain.alloc(TRIAL_REGION as usize, Access::empty()));
    if let Err(cause) = region {
        return Finding::from_error("memory", Verdict::Warning, cause);
    }
    let limit = match getrlimit(Resource::Memlock).current {
        _ if embedded => "the embedded device locks none".to_owned(),
        None => "locked memory is unlimited".to_owned(),
        Some(limit) => format!("the locked-memory limit is {}", units::size(limit)),
    };
    Finding::ok("memory", format!("{} registers, and {limit}", units::size(TRIAL_REGION)))
}
