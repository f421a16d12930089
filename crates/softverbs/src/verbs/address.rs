//! Address handles.

use rdma_sys::*;

use super::registry::Verbs;
use crate::error::{Result, ensure, error};
use crate::ffi::{Out, Owned, zeroed};
use crate::queue::address::{Ah, reverse_grh};

pub fn create_ah(verbs: &mut Verbs, pd: *mut ibv_pd, attr: &ibv_ah_attr) -> Result<*mut ibv_ah> {
    let id = verbs.pds.id(pd)?;
    let device = verbs.device_of(verbs.pds[id].context);
    ensure!(!device.is_iwarp(), EOPNOTSUPP, "iWARP has no address handles");
    let raw = ibv_ah { context: verbs.pds[id].raw.context, pd, handle: verbs.ahs.next_id()? };
    let ah = Owned::new(Ah::new(raw, id, device, attr)?);
    verbs.pds[id].users += 1;
    verbs.ahs.insert(ah.as_ptr().cast(), ah)
}

pub fn destroy_ah(verbs: &mut Verbs, ah: *mut ibv_ah) -> Result {
    let ah = verbs.ahs.remove(verbs.ahs.id(ah)?);
    verbs.pds[ah.pd].users -= 1;
    Ok(())
}

fn reply_address(
    verbs: &Verbs,
    context: *mut ibv_context,
    port: u8,
    wc: &ibv_wc,
    grh: Option<&ibv_grh>,
) -> Result<ibv_ah_attr> {
    let device = verbs.port(context, port)?;
    let mut address = ibv_ah_attr { dlid: wc.slid, sl: wc.sl, port_num: port, ..zeroed() };
    if wc.wc_flags & ibv_wc_flags::IBV_WC_GRH.0 != 0 {
        let grh = grh.ok_or_else(|| error!(EINVAL, "the completion has IBV_WC_GRH, but grh is null"))?;
        (address.is_global, address.grh) = (1, reverse_grh(device, grh)?);
    }
    Ok(address)
}

pub fn init_ah_from_wc(
    verbs: &mut Verbs,
    context: *mut ibv_context,
    port: u8,
    wc: &ibv_wc,
    grh: Option<ibv_grh>,
    out: Out<ibv_ah_attr>,
) -> Result {
    out.set(reply_address(verbs, context, port, wc, grh.as_ref())?);
    Ok(())
}

pub fn create_ah_from_wc(
    verbs: &mut Verbs,
    pd: *mut ibv_pd,
    wc: &ibv_wc,
    grh: Option<ibv_grh>,
    port: u8,
) -> Result<*mut ibv_ah> {
    let context = verbs.pds.find(pd)?.raw.context;
    let address = reply_address(verbs, context, port, wc, grh.as_ref())?;
    create_ah(verbs, pd, &address)
}
