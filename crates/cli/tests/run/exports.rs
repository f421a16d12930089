//! Holds the preload library's exports against the installed libibverbs and librdmacm.

use std::collections::BTreeSet;
use std::process::Command;

use crate::harness::preload_library;

/// Functions that need no device, or read only public fields, and so can be left to the real libraries.
const HARMLESS: &str = "
    ibv_get_device_name ibv_event_type_str ibv_node_type_str ibv_port_state_str ibv_wc_status_str rdma_event_str
    ibv_rate_to_mbps ibv_rate_to_mult mbps_to_ibv_rate mult_to_ibv_rate ibv_get_sysfs_path ibv_read_sysfs_file
    ibv_copy_ah_attr_from_kern ibv_copy_path_rec_from_kern ibv_copy_path_rec_to_kern ibv_copy_qp_attr_from_kern
    ibv_dofork_range ibv_dontfork_range ibv_register_driver";

/// Functions on objects that cannot exist, because the calls that make them are refused.
const UNREACHABLE: &str = "
    raccept rbind rclose rconnect rfcntl rgetpeername rgetsockname rgetsockopt riomap riounmap riowrite rlisten
    rpoll rread rreadv rrecv rrecvfrom rrecvmsg rselect rsend rsendmsg rsendto rsetsockopt rshutdown rwrite rwritev
    repoll_create repoll_ctl repoll_wait ibv_dealloc_dmah ibv_dm_export_dmabuf_fd ibv_destroy_comp_cntr
    ibv_inc_comp_cntr ibv_inc_err_comp_cntr ibv_read_comp_cntr ibv_read_err_comp_cntr ibv_set_comp_cntr
    ibv_set_err_comp_cntr";

fn stdout(program: &str, arguments: &[&str]) -> String {
    let output = Command::new(program).args(arguments).output().unwrap();
    assert!(output.status.success(), "{program} {arguments:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn public_functions(library: &str) -> BTreeSet<String> {
    let symbols = stdout("nm", &["--dynamic", "--defined-only", "--with-symbol-versions", library]);
    let functions = symbols.lines().filter_map(|line| line.split_once(" T ")).map(|(_, name)| name);
    functions
        .filter(|name| !name.contains("PRIVATE"))
        .map(|name| name.split('@').next().unwrap().to_owned())
        .collect()
}

#[test]
fn every_public_function_is_replaced_or_harmless() {
    let exported = public_functions(preload_library().to_str().unwrap());
    assert_eq!(exported, softverbs::abi::EXPORTS.iter().map(ToString::to_string).collect());
    assert!(exported.contains("ibv_query_gid_type"));
    let left: BTreeSet<_> = HARMLESS.split_whitespace().chain(UNREACHABLE.split_whitespace()).collect();
    for (library, sample) in [("libibverbs.so", "ibv_create_qp"), ("librdmacm.so", "rdma_connect")] {
        let functions = public_functions(stdout("cc", &[&format!("-print-file-name={library}")]).trim());
        assert!(functions.contains(sample), "{library} was not read");
        let missing: Vec<_> =
            functions.difference(&exported).filter(|name| !left.contains(name.as_str())).collect();
        assert!(missing.is_empty(), "{library} has functions that would meet a soft object: {missing:?}");
    }
}
