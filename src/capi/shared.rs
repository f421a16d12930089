//! The handles that options can name, and that connections then share.

use once_cell::sync::OnceCell;

use crate::{Domain, Srq};

/// One device and one protection domain. Every peer connected in a domain can reach every region
/// in it, within the region's rights.
pub struct rdk_domain {
    pub(super) domain: Domain,
    pub(super) is_lent: bool,
}

/// Receive buffers that many connections share.
pub struct rdk_srq(pub(super) Srq);

/// The domain handle that another handle lends out, and frees with itself.
#[derive(Default)]
pub(super) struct Lent(OnceCell<rdk_domain>);

impl Lent {
    pub(super) fn lend(&self, domain: &Domain) -> *const rdk_domain {
        self.0.get_or_init(|| rdk_domain { domain: domain.clone(), is_lent: true })
    }
}
