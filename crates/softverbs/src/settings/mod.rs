//! The device's settings, and the one parser of their `RDMAKIT_SOFT_*` variables.

mod faults;
mod limits;
mod syntax;

pub use faults::{Fault, Outage, When};
pub use limits::{LIMITS, Limits, Profile};
use syntax::{items, switch};

/// The most devices that a fabric has.
pub const MAX_DEVICES: usize = 16;

/// Everything that can be set.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// Processes meet only those with the same name here.
    pub fabric: String,
    /// The kind of fabric.
    pub profile: Profile,
    /// The limits of each device.
    pub devices: Vec<Limits>,
    /// The faults to inject.
    pub faults: Vec<Fault>,
    /// Failures are not explained.
    pub quiet: bool,
    /// Every call is printed.
    pub trace: bool,
}

impl Settings {
    /// Reads the environment.
    ///
    /// # Errors
    /// A sentence that names the variable and what is wrong with it.
    pub fn from_env() -> Result<Self, String> {
        Self::parse(|name| std::env::var_os(name).map(|value| value.to_string_lossy().into_owned()))
    }

    /// Reads the variables that `lookup` gives by name.
    ///
    /// # Errors
    /// A sentence that names the variable and what is wrong with it.
    pub fn parse(lookup: impl Fn(&str) -> Option<String>) -> Result<Self, String> {
        let variable = |suffix: &str| {
            let name = format!("RDMAKIT_SOFT_{suffix}");
            Variable { value: lookup(&name).unwrap_or_default().trim().to_owned(), name }
        };
        let profile = variable("PROFILE").read(profile)?;
        let mut devices = vec![Limits::of(profile); variable("DEVICES").read(device_count)?];
        let count = devices.len();
        variable("LIMIT")
            .read(|list| items(list, count).try_for_each(|item| limits::apply(&item?, &mut devices)))?;
        Ok(Self {
            fabric: variable("FABRIC").read(fabric)?,
            profile,
            devices,
            faults: variable("FAULT")
                .read(|list| items(list, count).map(|item| faults::parse(&item?)).collect())?,
            quiet: variable("QUIET").read(switch)?,
            trace: variable("TRACE").read(switch)?,
        })
    }
}

struct Variable {
    name: String,
    value: String,
}

impl Variable {
    fn read<T>(&self, parse: impl FnOnce(&str) -> Result<T, String>) -> Result<T, String> {
        parse(&self.value).map_err(|why| format!("{}: {why}", self.name))
    }
}

fn device_count(text: &str) -> Result<usize, String> {
    let count = if text.is_empty() { Some(1) } else { text.parse().ok() };
    count
        .filter(|count| (1..=MAX_DEVICES).contains(count))
        .ok_or_else(|| format!("{text:?} is not a number of devices from 1 to {MAX_DEVICES}"))
}

fn profile(text: &str) -> Result<Profile, String> {
    match text.to_lowercase().as_str() {
        "" | "none" => Ok(Profile::None),
        "ib" | "infiniband" => Ok(Profile::Ib),
        "roce" => Ok(Profile::Roce),
        "iwarp" => Ok(Profile::Iwarp),
        _ => Err(format!("{text:?} is not a profile: use ib, roce, iwarp or none")),
    }
}

/// The name becomes part of a socket's address, which is short.
fn fabric(text: &str) -> Result<String, String> {
    const LONGEST: usize = 64;
    if text.len() > LONGEST {
        return Err(format!("the name has {} bytes, and the limit is {LONGEST}", text.len()));
    }
    Ok(text.to_owned())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn parse(variables: &[(&str, &str)]) -> Result<Settings, String> {
        Settings::parse(|name| variables.iter().find(|(it, _)| name.ends_with(it)).map(|it| it.1.to_owned()))
    }

    #[test]
    fn takes_input_as_people_type_it() {
        let settings = parse(&[
            ("PROFILE", " RoCE\n"),
            ("DEVICES", "2"),
            ("LIMIT", "Message = 64 KiB, soft1:MTU=1024,read_depth=2, grh-required,"),
            ("FAULT", "soft0:port-down, silent=200ms, call=ibv_reg_mr:3"),
        ])
        .unwrap();
        assert_eq!(settings.profile, Profile::Roce);
        let [first, second] = &settings.devices[..] else { panic!("two devices were asked for") };
        assert_eq!((first.mtu, second.mtu, first.message, second.read_depth), (4096, 1024, 65536, 2));
        assert!(first.grh_required);
        let later = When::After(Duration::from_millis(200));
        assert_eq!(
            settings.faults,
            [
                Fault::Outage { kind: Outage::PortDown, device: Some(0), when: When::Requests(0) },
                Fault::Outage { kind: Outage::Silent, device: None, when: later },
                Fault::Call { name: Some("ibv_reg_mr".into()), nth: 3 },
            ]
        );
    }

    #[test]
    fn names_what_is_wrong() {
        for (variable, value, expected) in [
            ("PROFILE", "omnipath", "use ib, roce, iwarp"),
            ("DEVICES", "0", "from 1 to 16"),
            ("LIMIT", "mtu=1500", "256, 512, 1024, 2048 or 4096"),
            ("LIMIT", "speed=1", "mtu, inline"),
            ("LIMIT", "soft1:mtu=256", "no device \"soft1\""),
            ("LIMIT", "inline=lots", "from 0 to"),
            ("FAULT", "delay=5", "such as 5ms"),
            ("FAULT", "call=ibv_reg_rm:1", "no function \"ibv_reg_rm\""),
            ("FAULT", "request=0", "counted from 1"),
        ] {
            let why = parse(&[(variable, value)]).unwrap_err();
            assert!(why.contains(variable) && why.contains(expected), "{why}");
        }
    }
}
