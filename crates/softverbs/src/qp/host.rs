//! What all the queue pairs of a process have in common. The data path only reads it.

use std::sync::Arc;

use crate::error::Result;
use crate::faults::Faults;
use crate::mem::keys::Keys;
use crate::settings::{Profile, Settings};
use crate::shm::datagram::Inboxes;
use crate::shm::node::Node;
use crate::timers::Timers;

pub struct Host {
    pub keys: Keys,
    pub node: Arc<Node>,
    pub inboxes: Arc<Inboxes>,
    pub timers: Arc<Timers>,
    pub faults: Faults,
}

impl Host {
    pub fn new(settings: &Settings) -> Result<Self> {
        // A shortcut would pass by the faults.
        let (timers, shortcuts) =
            (Arc::new(Timers::new()?), settings.profile == Profile::None && settings.faults.is_empty());
        Ok(Self {
            keys: Keys::new(),
            node: Arc::new(Node::new(settings.fabric.clone(), shortcuts, timers.clone())?),
            inboxes: Arc::default(),
            timers,
            faults: Faults::new(settings.faults.clone()),
        })
    }
}
