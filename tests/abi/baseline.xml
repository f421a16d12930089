<abi-corpus version='2.1' soname='librdmakit.so.0'>
  <elf-variable-symbols>
    <elf-symbol name='constant_RDK_CONNECT' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_RDK_EACCESS' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_RDK_EADDRINUSE' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_RDK_ECLOSED' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_RDK_EINTERNAL' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_RDK_EINVAL' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_RDK_ELOST' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_RDK_EMSGSIZE' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_RDK_ENODEV' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_RDK_ENOMEM' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_RDK_ENOTSUP' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_RDK_EPROTO' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_RDK_EREFUSED' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_RDK_ESHUTDOWN' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_RDK_ESYSTEM' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_RDK_ETIMEDOUT' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_RDK_EUNREACHABLE' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_RDK_EVENT_CLOSED' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_RDK_EVENT_COMPLETION' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_RDK_EVENT_CONNECTED' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_RDK_EVENT_READABLE' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_RDK_EVENT_REQUEST' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_RDK_EVENT_WRITABLE' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_RDK_FOREVER' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_RDK_LINK_INFINIBAND' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_RDK_LINK_IWARP' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_RDK_LINK_ROCE' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_RDK_LISTEN' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_RDK_LOG_DEBUG' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_RDK_LOG_ERROR' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_RDK_LOG_INFO' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_RDK_LOG_OFF' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_RDK_LOG_TRACE' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_RDK_LOG_WARN' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_RDK_OFF' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_RDK_OP_COMPARE_SWAP' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_RDK_OP_FETCH_ADD' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_RDK_OP_READ' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_RDK_OP_SEND' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_RDK_OP_WRITE' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_RDK_OP_WRITE_IMMEDIATE' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_RDK_QP_ERR' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_RDK_QP_INIT' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_RDK_QP_RESET' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_RDK_QP_RTR' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_RDK_QP_RTS' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_RDK_REMOTE_ATOMIC' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_RDK_REMOTE_READ' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_RDK_REMOTE_WRITE' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_RDK_SETUP_CM' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_RDK_SETUP_TCP' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_accept' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_borrow' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_close' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_close_start' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_commit' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_compare_swap' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_conn_counters' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_conn_domain' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_conn_ibv_qp' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_conn_info' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_conn_private_data' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_connect' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_connect_start' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_device_list_close' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_domain_close' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_domain_ibv_pd' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_domain_open' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_established' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_exchange' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_fetch_add' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_flush' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_last_error' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_list_devices' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_listen' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_listener_close' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_listener_port' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_listener_shutdown' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_next_request' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_peek' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_poll' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_poller_add' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_poller_add_listener' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_poller_close' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_poller_create' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_poller_fd' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_poller_remove' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_poller_remove_listener' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_poller_shutdown' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_poller_wait' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_poller_watch' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_post' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_qp_address' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_qp_close' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_qp_connect' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_qp_create' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_qp_domain' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_qp_set_psn' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_qp_state' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_qp_transition' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_read' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_recv' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_region_alloc' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_region_close' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_region_data' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_region_ibv_mr' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_region_register' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_region_remote' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_release' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_remote_make' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_remote_parts' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_request_accept' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_request_accept_start' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_request_domain' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_request_peer' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_request_private_data' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_request_reject' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_reserve' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_send' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_send_batch' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_set_log' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_shutdown' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_shutdown_recv' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_srq_available' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_srq_close' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_srq_create' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_strerror' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_unreserve' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_version' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='function_rdk_write' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_rdk_access' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_rdk_completion' size='24' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_rdk_counters' size='128' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_rdk_device' size='144' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_rdk_device_list' size='16' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_rdk_endpoint' size='32' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_rdk_error' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_rdk_event' size='32' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_rdk_event_kind' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_rdk_gid' size='72' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_rdk_info' size='320' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_rdk_link' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_rdk_log_level' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_rdk_op' size='72' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_rdk_op_kind' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_rdk_options' size='248' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_rdk_port' size='80' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_rdk_remote' size='32' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_rdk_setup' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_rdk_side' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_rdk_state' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
  </elf-variable-symbols>
  <abi-instr address-size='64' path='abi.c' language='LANG_C11'>
    <type-decl name='bool' size-in-bits='8' id='c894953d'/>
    <type-decl name='char' size-in-bits='8' id='a84c031d'/>
    <array-type-def dimensions='1' type-id='a84c031d' size-in-bits='384' id='36d7f119'>
      <subrange length='48' type-id='f0981eeb' id='8f6d2a81'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='a84c031d' size-in-bits='512' id='59daf3ef'>
      <subrange length='64' type-id='f0981eeb' id='b10be967'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='a84c031d' size-in-bits='576' id='8a77ef7e'>
      <subrange length='72' type-id='f0981eeb' id='62e54ff6'/>
    </array-type-def>
    <enum-decl name='is_RDK_CONNECT' id='26c9ace9'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_RDK_CONNECT' value='1'/>
    </enum-decl>
    <enum-decl name='is_RDK_EACCESS' id='3e2955e2'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_RDK_EACCESS' value='-6'/>
    </enum-decl>
    <enum-decl name='is_RDK_EADDRINUSE' id='8a31df03'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_RDK_EADDRINUSE' value='-12'/>
    </enum-decl>
    <enum-decl name='is_RDK_ECLOSED' id='21740f30'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_RDK_ECLOSED' value='-3'/>
    </enum-decl>
    <enum-decl name='is_RDK_EINTERNAL' id='ddde5b91'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_RDK_EINTERNAL' value='-16'/>
    </enum-decl>
    <enum-decl name='is_RDK_EINVAL' id='a38a50e6'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_RDK_EINVAL' value='-1'/>
    </enum-decl>
    <enum-decl name='is_RDK_ELOST' id='ba473686'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_RDK_ELOST' value='-4'/>
    </enum-decl>
    <enum-decl name='is_RDK_EMSGSIZE' id='32ffb6f0'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_RDK_EMSGSIZE' value='-5'/>
    </enum-decl>
    <enum-decl name='is_RDK_ENODEV' id='e9c0ae5e'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_RDK_ENODEV' value='-11'/>
    </enum-decl>
    <enum-decl name='is_RDK_ENOMEM' id='db58623c'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_RDK_ENOMEM' value='-8'/>
    </enum-decl>
    <enum-decl name='is_RDK_ENOTSUP' id='611b344b'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_RDK_ENOTSUP' value='-9'/>
    </enum-decl>
    <enum-decl name='is_RDK_EPROTO' id='fe0f98f6'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_RDK_EPROTO' value='-13'/>
    </enum-decl>
    <enum-decl name='is_RDK_EREFUSED' id='36fadaf8'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_RDK_EREFUSED' value='-7'/>
    </enum-decl>
    <enum-decl name='is_RDK_ESHUTDOWN' id='ca061c9a'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_RDK_ESHUTDOWN' value='-10'/>
    </enum-decl>
    <enum-decl name='is_RDK_ESYSTEM' id='c95ebd71'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_RDK_ESYSTEM' value='-15'/>
    </enum-decl>
    <enum-decl name='is_RDK_ETIMEDOUT' id='a0693ae9'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_RDK_ETIMEDOUT' value='-2'/>
    </enum-decl>
    <enum-decl name='is_RDK_EUNREACHABLE' id='46697f36'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_RDK_EUNREACHABLE' value='-14'/>
    </enum-decl>
    <enum-decl name='is_RDK_EVENT_CLOSED' id='bec3f690'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_RDK_EVENT_CLOSED' value='32'/>
    </enum-decl>
    <enum-decl name='is_RDK_EVENT_COMPLETION' id='6b5e561e'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_RDK_EVENT_COMPLETION' value='16'/>
    </enum-decl>
    <enum-decl name='is_RDK_EVENT_CONNECTED' id='aff05587'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_RDK_EVENT_CONNECTED' value='2'/>
    </enum-decl>
    <enum-decl name='is_RDK_EVENT_READABLE' id='bd38fdbc'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_RDK_EVENT_READABLE' value='4'/>
    </enum-decl>
    <enum-decl name='is_RDK_EVENT_REQUEST' id='4ea119b1'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_RDK_EVENT_REQUEST' value='1'/>
    </enum-decl>
    <enum-decl name='is_RDK_EVENT_WRITABLE' id='3850eda8'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_RDK_EVENT_WRITABLE' value='8'/>
    </enum-decl>
    <enum-decl name='is_RDK_FOREVER' id='0a1fb8a8'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_RDK_FOREVER' value='-1'/>
    </enum-decl>
    <enum-decl name='is_RDK_LINK_INFINIBAND' id='da484d92'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_RDK_LINK_INFINIBAND' value='0'/>
    </enum-decl>
    <enum-decl name='is_RDK_LINK_IWARP' id='5302bf93'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_RDK_LINK_IWARP' value='2'/>
    </enum-decl>
    <enum-decl name='is_RDK_LINK_ROCE' id='4f0e4dad'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_RDK_LINK_ROCE' value='1'/>
    </enum-decl>
    <enum-decl name='is_RDK_LISTEN' id='7f0551b6'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_RDK_LISTEN' value='0'/>
    </enum-decl>
    <enum-decl name='is_RDK_LOG_DEBUG' id='e68a4aed'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_RDK_LOG_DEBUG' value='4'/>
    </enum-decl>
    <enum-decl name='is_RDK_LOG_ERROR' id='47138d5c'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_RDK_LOG_ERROR' value='1'/>
    </enum-decl>
    <enum-decl name='is_RDK_LOG_INFO' id='4e27c322'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_RDK_LOG_INFO' value='3'/>
    </enum-decl>
    <enum-decl name='is_RDK_LOG_OFF' id='bd267c97'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_RDK_LOG_OFF' value='0'/>
    </enum-decl>
    <enum-decl name='is_RDK_LOG_TRACE' id='459045c7'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_RDK_LOG_TRACE' value='5'/>
    </enum-decl>
    <enum-decl name='is_RDK_LOG_WARN' id='9bf0525a'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_RDK_LOG_WARN' value='2'/>
    </enum-decl>
    <enum-decl name='is_RDK_OFF' id='8e84de1a'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_RDK_OFF' value='-2'/>
    </enum-decl>
    <enum-decl name='is_RDK_OP_COMPARE_SWAP' id='919ce3e4'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_RDK_OP_COMPARE_SWAP' value='5'/>
    </enum-decl>
    <enum-decl name='is_RDK_OP_FETCH_ADD' id='af755469'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_RDK_OP_FETCH_ADD' value='4'/>
    </enum-decl>
    <enum-decl name='is_RDK_OP_READ' id='cdd8ab03'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_RDK_OP_READ' value='1'/>
    </enum-decl>
    <enum-decl name='is_RDK_OP_SEND' id='d2cc8b39'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_RDK_OP_SEND' value='0'/>
    </enum-decl>
    <enum-decl name='is_RDK_OP_WRITE' id='23e2a862'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_RDK_OP_WRITE' value='2'/>
    </enum-decl>
    <enum-decl name='is_RDK_OP_WRITE_IMMEDIATE' id='d04aca70'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_RDK_OP_WRITE_IMMEDIATE' value='3'/>
    </enum-decl>
    <enum-decl name='is_RDK_QP_ERR' id='76f74168'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_RDK_QP_ERR' value='4'/>
    </enum-decl>
    <enum-decl name='is_RDK_QP_INIT' id='78b17aaf'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_RDK_QP_INIT' value='1'/>
    </enum-decl>
    <enum-decl name='is_RDK_QP_RESET' id='9ec0755c'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_RDK_QP_RESET' value='0'/>
    </enum-decl>
    <enum-decl name='is_RDK_QP_RTR' id='f46c1ddf'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_RDK_QP_RTR' value='2'/>
    </enum-decl>
    <enum-decl name='is_RDK_QP_RTS' id='f36c1c4c'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_RDK_QP_RTS' value='3'/>
    </enum-decl>
    <enum-decl name='is_RDK_REMOTE_ATOMIC' id='9783d705'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_RDK_REMOTE_ATOMIC' value='4'/>
    </enum-decl>
    <enum-decl name='is_RDK_REMOTE_READ' id='e5aad708'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_RDK_REMOTE_READ' value='1'/>
    </enum-decl>
    <enum-decl name='is_RDK_REMOTE_WRITE' id='27422f43'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_RDK_REMOTE_WRITE' value='2'/>
    </enum-decl>
    <enum-decl name='is_RDK_SETUP_CM' id='4854229f'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_RDK_SETUP_CM' value='0'/>
    </enum-decl>
    <enum-decl name='is_RDK_SETUP_TCP' id='0c23335e'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_RDK_SETUP_TCP' value='1'/>
    </enum-decl>
    <enum-decl name='rdk_access' id='25219fba'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='RDK_REMOTE_READ' value='1'/>
      <enumerator name='RDK_REMOTE_WRITE' value='2'/>
      <enumerator name='RDK_REMOTE_ATOMIC' value='4'/>
    </enum-decl>
    <enum-decl name='rdk_error' id='09f1d3ee'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='RDK_EINVAL' value='-1'/>
      <enumerator name='RDK_ETIMEDOUT' value='-2'/>
      <enumerator name='RDK_ECLOSED' value='-3'/>
      <enumerator name='RDK_ELOST' value='-4'/>
      <enumerator name='RDK_EMSGSIZE' value='-5'/>
      <enumerator name='RDK_EACCESS' value='-6'/>
      <enumerator name='RDK_EREFUSED' value='-7'/>
      <enumerator name='RDK_ENOMEM' value='-8'/>
      <enumerator name='RDK_ENOTSUP' value='-9'/>
      <enumerator name='RDK_ESHUTDOWN' value='-10'/>
      <enumerator name='RDK_ENODEV' value='-11'/>
      <enumerator name='RDK_EADDRINUSE' value='-12'/>
      <enumerator name='RDK_EPROTO' value='-13'/>
      <enumerator name='RDK_EUNREACHABLE' value='-14'/>
      <enumerator name='RDK_ESYSTEM' value='-15'/>
      <enumerator name='RDK_EINTERNAL' value='-16'/>
    </enum-decl>
    <enum-decl name='rdk_event_kind' id='127f41cb'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='RDK_EVENT_REQUEST' value='1'/>
      <enumerator name='RDK_EVENT_CONNECTED' value='2'/>
      <enumerator name='RDK_EVENT_READABLE' value='4'/>
      <enumerator name='RDK_EVENT_WRITABLE' value='8'/>
      <enumerator name='RDK_EVENT_COMPLETION' value='16'/>
      <enumerator name='RDK_EVENT_CLOSED' value='32'/>
    </enum-decl>
    <enum-decl name='rdk_link' id='e2f43078'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='RDK_LINK_INFINIBAND' value='0'/>
      <enumerator name='RDK_LINK_ROCE' value='1'/>
      <enumerator name='RDK_LINK_IWARP' value='2'/>
    </enum-decl>
    <enum-decl name='rdk_log_level' id='64516e5f'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='RDK_LOG_OFF' value='0'/>
      <enumerator name='RDK_LOG_ERROR' value='1'/>
      <enumerator name='RDK_LOG_WARN' value='2'/>
      <enumerator name='RDK_LOG_INFO' value='3'/>
      <enumerator name='RDK_LOG_DEBUG' value='4'/>
      <enumerator name='RDK_LOG_TRACE' value='5'/>
    </enum-decl>
    <enum-decl name='rdk_op_kind' id='d1ac5892'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='RDK_OP_SEND' value='0'/>
      <enumerator name='RDK_OP_READ' value='1'/>
      <enumerator name='RDK_OP_WRITE' value='2'/>
      <enumerator name='RDK_OP_WRITE_IMMEDIATE' value='3'/>
      <enumerator name='RDK_OP_FETCH_ADD' value='4'/>
      <enumerator name='RDK_OP_COMPARE_SWAP' value='5'/>
    </enum-decl>
    <enum-decl name='rdk_setup' id='4b374a95'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='RDK_SETUP_CM' value='0'/>
      <enumerator name='RDK_SETUP_TCP' value='1'/>
    </enum-decl>
    <enum-decl name='rdk_side' id='385f5be3'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='RDK_LISTEN' value='0'/>
      <enumerator name='RDK_CONNECT' value='1'/>
    </enum-decl>
    <enum-decl name='rdk_state' id='c8142ead'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='RDK_QP_RESET' value='0'/>
      <enumerator name='RDK_QP_INIT' value='1'/>
      <enumerator name='RDK_QP_RTR' value='2'/>
      <enumerator name='RDK_QP_RTS' value='3'/>
      <enumerator name='RDK_QP_ERR' value='4'/>
    </enum-decl>
    <type-decl name='int' size-in-bits='32' id='95e97e5e'/>
    <type-decl name='long int' size-in-bits='64' id='95e97e5f'/>
    <class-decl name='iovec' size-in-bits='128' is-struct='yes' visibility='default' id='0f042891'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='iov_base' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='iov_len' type-id='b59d7dce' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='rdk_completion' size-in-bits='192' is-struct='yes' visibility='default' id='ffff6f0f'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='tag' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='value' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='status' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='160'>
        <var-decl name='from_peer' type-id='c894953d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='rdk_counters' size-in-bits='1024' is-struct='yes' visibility='default' id='c56917f8'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='messages_sent' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='bytes_sent' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='messages_received' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='bytes_received' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='transfers' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='work_requests' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='send_stalls' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='probes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='reserved' type-id='c5d13f42' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='rdk_device' size-in-bits='1152' is-struct='yes' visibility='default' id='e95c1bab'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='name' type-id='59daf3ef' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='guid' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='max_region' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='max_qp' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='672'>
        <var-decl name='max_queue_depth' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='max_read_depth' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='736'>
        <var-decl name='has_atomics' type-id='c894953d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='744'>
        <var-decl name='has_srq' type-id='c894953d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='752'>
        <var-decl name='has_xrc' type-id='c894953d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='768'>
        <var-decl name='ports' type-id='1ecd5f3f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='832'>
        <var-decl name='port_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='896'>
        <var-decl name='reserved' type-id='d0f1c0cb' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='rdk_device_list' size-in-bits='128' is-struct='yes' visibility='default' id='ab007ec4'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='devices' type-id='916377cc' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='count' type-id='b59d7dce' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='rdk_endpoint' size-in-bits='256' is-struct='yes' visibility='default' id='a1e67b04'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='gid' type-id='fa9986a5' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='qpn' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='160'>
        <var-decl name='psn' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='lid' type-id='149c6638' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='208'>
        <var-decl name='mtu' type-id='149c6638' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='224'>
        <var-decl name='read_depth' type-id='b96825af' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='232'>
        <var-decl name='reserved' type-id='d3490169' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='rdk_event' size-in-bits='256' is-struct='yes' visibility='default' id='98a16067'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='user' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='conn' type-id='6368f60f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='listener' type-id='051f7b21' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='events' type-id='f0981eec' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='rdk_gid' size-in-bits='576' is-struct='yes' visibility='default' id='47ab67a3'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='index' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='roce_version' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='bytes' type-id='fa9986a5' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='text' type-id='36d7f119' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='rdk_info' size-in-bits='2560' is-struct='yes' visibility='default' id='c0c6de3d'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='device' type-id='59daf3ef' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='peer' type-id='8a77ef7e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1088'>
        <var-decl name='gid' type-id='36d7f119' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1472'>
        <var-decl name='peer_gid' type-id='36d7f119' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1856'>
        <var-decl name='max_message' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1920'>
        <var-decl name='buffer_size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1952'>
        <var-decl name='inline_size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1984'>
        <var-decl name='mtu' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2016'>
        <var-decl name='qpn' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2048'>
        <var-decl name='port' type-id='b96825af' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2056'>
        <var-decl name='plain' type-id='c894953d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2064'>
        <var-decl name='reserved' type-id='b0dddd30' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='rdk_op' size-in-bits='576' is-struct='yes' visibility='default' id='b98f5cc2'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='kind' type-id='d1ac5892' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='immediate' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='tag' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='data' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='buffer' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='len' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='remote' type-id='54ec1658' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='offset' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='value' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='expected' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='rdk_options' size-in-bits='1984' is-struct='yes' visibility='default' id='c63e61dd'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='device' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='domain' type-id='49608bc1' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='setup' type-id='4b374a95' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='160'>
        <var-decl name='plain' type-id='c894953d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='168'>
        <var-decl name='xrc' type-id='c894953d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='176'>
        <var-decl name='pkey' type-id='149c6638' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='private_data' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='private_data_len' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='srq' type-id='d577651b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='gid' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='backlog_limit' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='max_message' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='gather_limit' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='buffer_size' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='672'>
        <var-decl name='recv_depth' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='send_depth' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='736'>
        <var-decl name='inline_size' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='768'>
        <var-decl name='connect_timeout_ms' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='800'>
        <var-decl name='close_timeout_ms' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='832'>
        <var-decl name='keepalive_ms' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='864'>
        <var-decl name='retry_ms' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='896'>
        <var-decl name='spin_us' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='928'>
        <var-decl name='mtu' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='960'>
        <var-decl name='traffic_class' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='992'>
        <var-decl name='reserved' type-id='c7738089' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='rdk_port' size-in-bits='640' is-struct='yes' visibility='default' id='f0d789be'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='number' type-id='b96825af' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='8'>
        <var-decl name='active' type-id='c894953d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='16'>
        <var-decl name='lid' type-id='149c6638' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='link' type-id='e2f43078' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='mtu' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='max_request' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='gids' type-id='bb50cb42' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='gid_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='pkeys' type-id='1b7d11c6' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='pkey_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='reserved' type-id='d0f1c0cb' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='rdk_remote' size-in-bits='256' is-struct='yes' visibility='default' id='a5eed77b'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='bytes' type-id='d0f1c0cb' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='__int64_t' type-id='95e97e5f' id='0c9942d2'/>
    <typedef-decl name='__ssize_t' type-id='95e97e5f' id='41060289'/>
    <typedef-decl name='__uint16_t' type-id='f0981eed' id='253c2d2a'/>
    <typedef-decl name='__uint32_t' type-id='f0981eec' id='62f1140c'/>
    <typedef-decl name='__uint64_t' type-id='f0981eeb' id='8910171f'/>
    <typedef-decl name='__uint8_t' type-id='002ac4a6' id='c51d6389'/>
    <typedef-decl name='int64_t' type-id='0c9942d2' id='9da381c4'/>
    <typedef-decl name='rdk_access' type-id='25219fba' id='f6c0100e'/>
    <typedef-decl name='rdk_completion' type-id='ffff6f0f' id='cc16380a'/>
    <typedef-decl name='rdk_counters' type-id='c56917f8' id='62fbfa01'/>
    <typedef-decl name='rdk_device' type-id='e95c1bab' id='10c4e4be'/>
    <typedef-decl name='rdk_device_list' type-id='ab007ec4' id='db7e92bb'/>
    <typedef-decl name='rdk_endpoint' type-id='a1e67b04' id='444f3ec5'/>
    <typedef-decl name='rdk_error' type-id='09f1d3ee' id='75856c02'/>
    <typedef-decl name='rdk_event' type-id='98a16067' id='b5995b0c'/>
    <typedef-decl name='rdk_event_kind' type-id='127f41cb' id='be0a8c17'/>
    <typedef-decl name='rdk_gid' type-id='47ab67a3' id='9d8bda2c'/>
    <typedef-decl name='rdk_info' type-id='c0c6de3d' id='e70cd208'/>
    <typedef-decl name='rdk_link' type-id='e2f43078' id='012cd164'/>
    <typedef-decl name='rdk_log_handler' type-id='9b531561' id='60ece28d'/>
    <typedef-decl name='rdk_log_level' type-id='64516e5f' id='c5dccc5b'/>
    <typedef-decl name='rdk_op' type-id='b98f5cc2' id='a1845ea3'/>
    <typedef-decl name='rdk_op_kind' type-id='d1ac5892' id='d35f40e6'/>
    <typedef-decl name='rdk_options' type-id='c63e61dd' id='7b44c9ea'/>
    <typedef-decl name='rdk_port' type-id='f0d789be' id='9e11181f'/>
    <typedef-decl name='rdk_remote' type-id='a5eed77b' id='9d0c8bd2'/>
    <typedef-decl name='rdk_setup' type-id='4b374a95' id='b818ff41'/>
    <typedef-decl name='rdk_side' type-id='385f5be3' id='16bf7ddf'/>
    <typedef-decl name='rdk_state' type-id='c8142ead' id='9cc26fc9'/>
    <typedef-decl name='size_t' type-id='f0981eeb' id='b59d7dce'/>
    <typedef-decl name='ssize_t' type-id='41060289' id='79a0948f'/>
    <typedef-decl name='uint16_t' type-id='253c2d2a' id='149c6638'/>
    <typedef-decl name='uint32_t' type-id='62f1140c' id='8f92235e'/>
    <typedef-decl name='uint64_t' type-id='8910171f' id='9c313c2d'/>
    <typedef-decl name='uint8_t' type-id='c51d6389' id='b96825af'/>
    <array-type-def dimensions='1' type-id='9c313c2d' size-in-bits='512' id='c5d13f42'>
      <subrange length='8' type-id='f0981eeb' id='56e0c0b1'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='b96825af' size-in-bits='992' id='c7738089'>
      <subrange length='124' type-id='f0981eeb' id='5ece4f4e'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='b96825af' size-in-bits='128' id='fa9986a5'>
      <subrange length='16' type-id='f0981eeb' id='848d0938'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='b96825af' size-in-bits='256' id='d0f1c0cb'>
      <subrange length='32' type-id='f0981eeb' id='ae5bde82'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='b96825af' size-in-bits='24' id='d3490169'>
      <subrange length='3' type-id='f0981eeb' id='56f209d2'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='b96825af' size-in-bits='496' id='b0dddd30'>
      <subrange length='62' type-id='f0981eeb' id='f519cbfd'/>
    </array-type-def>
    <type-decl name='unnamed-enum-underlying-type-32' is-anonymous='yes' size-in-bits='32' alignment-in-bits='32' id='9cac1fee'/>
    <type-decl name='unsigned char' size-in-bits='8' id='002ac4a6'/>
    <type-decl name='unsigned int' size-in-bits='32' id='f0981eec'/>
    <type-decl name='unsigned long int' size-in-bits='64' id='f0981eeb'/>
    <type-decl name='unsigned short int' size-in-bits='16' id='f0981eed'/>
    <qualified-type-def type-id='a84c031d' const='yes' id='9b45d938'/>
    <pointer-type-def type-id='9b45d938' size-in-bits='64' id='80f4b756'/>
    <pointer-type-def type-id='403dbc71' size-in-bits='64' id='e5f872ed'/>
    <pointer-type-def type-id='3f5a12fd' size-in-bits='64' id='dd782b19'/>
    <pointer-type-def type-id='cacf0f16' size-in-bits='64' id='36b5e028'/>
    <qualified-type-def type-id='0f042891' const='yes' id='fb4943b2'/>
    <pointer-type-def type-id='fb4943b2' size-in-bits='64' id='2c556848'/>
    <qualified-type-def type-id='b5338a37' const='yes' id='a80a723a'/>
    <pointer-type-def type-id='a80a723a' size-in-bits='64' id='98718f30'/>
    <qualified-type-def type-id='e95c1bab' const='yes' id='af5bb8ae'/>
    <pointer-type-def type-id='af5bb8ae' size-in-bits='64' id='916377cc'/>
    <qualified-type-def type-id='79498d19' const='yes' id='82ed37b0'/>
    <pointer-type-def type-id='82ed37b0' size-in-bits='64' id='b56e876e'/>
    <qualified-type-def type-id='a1e67b04' const='yes' id='375f8a95'/>
    <pointer-type-def type-id='375f8a95' size-in-bits='64' id='ea676aad'/>
    <qualified-type-def type-id='47ab67a3' const='yes' id='662098dc'/>
    <pointer-type-def type-id='662098dc' size-in-bits='64' id='bb50cb42'/>
    <qualified-type-def type-id='77d67f89' const='yes' id='11669334'/>
    <pointer-type-def type-id='11669334' size-in-bits='64' id='8279983a'/>
    <qualified-type-def type-id='b98f5cc2' const='yes' id='197a60d3'/>
    <pointer-type-def type-id='197a60d3' size-in-bits='64' id='14a6a7fb'/>
    <qualified-type-def type-id='c63e61dd' const='yes' id='d7345ffa'/>
    <pointer-type-def type-id='d7345ffa' size-in-bits='64' id='9772d470'/>
    <qualified-type-def type-id='f0d789be' const='yes' id='4909670f'/>
    <pointer-type-def type-id='4909670f' size-in-bits='64' id='1ecd5f3f'/>
    <qualified-type-def type-id='b5ce6acc' const='yes' id='359291cd'/>
    <pointer-type-def type-id='359291cd' size-in-bits='64' id='3cbbaea5'/>
    <qualified-type-def type-id='e7228195' const='yes' id='a5e31dc8'/>
    <pointer-type-def type-id='a5e31dc8' size-in-bits='64' id='06880ac6'/>
    <qualified-type-def type-id='a5eed77b' const='yes' id='f680e762'/>
    <pointer-type-def type-id='f680e762' size-in-bits='64' id='54ec1658'/>
    <qualified-type-def type-id='11e9ab8a' const='yes' id='7d26421d'/>
    <pointer-type-def type-id='7d26421d' size-in-bits='64' id='3a3a3c95'/>
    <qualified-type-def type-id='c4967a6b' const='yes' id='dd1aacbc'/>
    <pointer-type-def type-id='dd1aacbc' size-in-bits='64' id='a6fdb022'/>
    <qualified-type-def type-id='149c6638' const='yes' id='b01a5ac8'/>
    <pointer-type-def type-id='b01a5ac8' size-in-bits='64' id='1b7d11c6'/>
    <pointer-type-def type-id='29622a92' size-in-bits='64' id='bf381eb0'/>
    <pointer-type-def type-id='bf381eb0' size-in-bits='64' id='9f582c6e'/>
    <pointer-type-def type-id='391f5dd5' size-in-bits='64' id='18028d25'/>
    <pointer-type-def type-id='18028d25' size-in-bits='64' id='db040e9d'/>
    <pointer-type-def type-id='1f1cf650' size-in-bits='64' id='a13996c6'/>
    <pointer-type-def type-id='a13996c6' size-in-bits='64' id='b9a89584'/>
    <pointer-type-def type-id='8e0dae2f' size-in-bits='64' id='a425e483'/>
    <pointer-type-def type-id='d1a48ed9' size-in-bits='64' id='d826b8d5'/>
    <pointer-type-def type-id='539be961' size-in-bits='64' id='f93a0355'/>
    <pointer-type-def type-id='635ca5c3' size-in-bits='64' id='31145fa7'/>
    <pointer-type-def type-id='6cac08e9' size-in-bits='64' id='855aff65'/>
    <pointer-type-def type-id='2df7fbd7' size-in-bits='64' id='f84eb21b'/>
    <pointer-type-def type-id='2a812e85' size-in-bits='64' id='fec3a021'/>
    <pointer-type-def type-id='42caff3c' size-in-bits='64' id='2c16e3b6'/>
    <pointer-type-def type-id='db1e0106' size-in-bits='64' id='5e1c31e8'/>
    <pointer-type-def type-id='75ac227a' size-in-bits='64' id='570d0cdc'/>
    <pointer-type-def type-id='95fb1c5c' size-in-bits='64' id='59a675d6'/>
    <pointer-type-def type-id='cd896365' size-in-bits='64' id='f12d78a1'/>
    <pointer-type-def type-id='26450b47' size-in-bits='64' id='866656db'/>
    <pointer-type-def type-id='45df8258' size-in-bits='64' id='7b35f5da'/>
    <pointer-type-def type-id='4fb2d937' size-in-bits='64' id='98cf9a5b'/>
    <pointer-type-def type-id='f28ca3b7' size-in-bits='64' id='921e0da3'/>
    <pointer-type-def type-id='b25209c9' size-in-bits='64' id='88d3010d'/>
    <pointer-type-def type-id='f826df60' size-in-bits='64' id='88c9f6f2'/>
    <pointer-type-def type-id='39547276' size-in-bits='64' id='48259b90'/>
    <pointer-type-def type-id='a0b80fca' size-in-bits='64' id='a1fbc034'/>
    <pointer-type-def type-id='4b54bed4' size-in-bits='64' id='ebd86306'/>
    <pointer-type-def type-id='ed90a932' size-in-bits='64' id='51d245e4'/>
    <pointer-type-def type-id='435dc819' size-in-bits='64' id='0dd6be15'/>
    <pointer-type-def type-id='75799d60' size-in-bits='64' id='b52981b2'/>
    <pointer-type-def type-id='a564f352' size-in-bits='64' id='e18d0394'/>
    <pointer-type-def type-id='527f53b7' size-in-bits='64' id='451b463b'/>
    <pointer-type-def type-id='20f7d503' size-in-bits='64' id='30b1eb77'/>
    <pointer-type-def type-id='e93f6f46' size-in-bits='64' id='42663818'/>
    <pointer-type-def type-id='07705401' size-in-bits='64' id='a752fdb5'/>
    <pointer-type-def type-id='ed503879' size-in-bits='64' id='4b815e65'/>
    <pointer-type-def type-id='f8eef615' size-in-bits='64' id='4dab1841'/>
    <pointer-type-def type-id='8eddec7f' size-in-bits='64' id='ea127e7b'/>
    <pointer-type-def type-id='c752f741' size-in-bits='64' id='514b52fd'/>
    <pointer-type-def type-id='77defeff' size-in-bits='64' id='15ae02a3'/>
    <pointer-type-def type-id='734a3cfb' size-in-bits='64' id='13d3758f'/>
    <pointer-type-def type-id='32b7e1f4' size-in-bits='64' id='fc35d95e'/>
    <pointer-type-def type-id='1dfcd396' size-in-bits='64' id='c8a2c0d8'/>
    <pointer-type-def type-id='caee5a0c' size-in-bits='64' id='1112e216'/>
    <pointer-type-def type-id='64c8d31c' size-in-bits='64' id='27278656'/>
    <pointer-type-def type-id='0f042891' size-in-bits='64' id='cc4b1be9'/>
    <pointer-type-def type-id='ffff6f0f' size-in-bits='64' id='e93208f7'/>
    <pointer-type-def type-id='b5338a37' size-in-bits='64' id='6368f60f'/>
    <pointer-type-def type-id='6368f60f' size-in-bits='64' id='a33b7c3f'/>
    <pointer-type-def type-id='c56917f8' size-in-bits='64' id='8000da2e'/>
    <pointer-type-def type-id='ab007ec4' size-in-bits='64' id='9900c232'/>
    <pointer-type-def type-id='9900c232' size-in-bits='64' id='f4318bc8'/>
    <pointer-type-def type-id='79498d19' size-in-bits='64' id='49608bc1'/>
    <pointer-type-def type-id='54082d8a' size-in-bits='64' id='df413114'/>
    <pointer-type-def type-id='e97c09e1' size-in-bits='64' id='e953945d'/>
    <pointer-type-def type-id='dcf13f6b' size-in-bits='64' id='e0f1fda7'/>
    <pointer-type-def type-id='49608bc1' size-in-bits='64' id='6dfc42f1'/>
    <pointer-type-def type-id='a1e67b04' size-in-bits='64' id='d4170562'/>
    <pointer-type-def type-id='98a16067' size-in-bits='64' id='2574d6ef'/>
    <pointer-type-def type-id='c0c6de3d' size-in-bits='64' id='14b01cfd'/>
    <pointer-type-def type-id='77d67f89' size-in-bits='64' id='051f7b21'/>
    <pointer-type-def type-id='051f7b21' size-in-bits='64' id='1b8eb251'/>
    <pointer-type-def type-id='3ef0eb47' size-in-bits='64' id='98fe653f'/>
    <pointer-type-def type-id='98fe653f' size-in-bits='64' id='ed79200f'/>
    <pointer-type-def type-id='b5ce6acc' size-in-bits='64' id='8f44fc2a'/>
    <pointer-type-def type-id='8f44fc2a' size-in-bits='64' id='8998b400'/>
    <pointer-type-def type-id='e7228195' size-in-bits='64' id='1b86e0f5'/>
    <pointer-type-def type-id='1b86e0f5' size-in-bits='64' id='3453ff0d'/>
    <pointer-type-def type-id='11e9ab8a' size-in-bits='64' id='7e0b7448'/>
    <pointer-type-def type-id='7e0b7448' size-in-bits='64' id='ce083646'/>
    <pointer-type-def type-id='c4967a6b' size-in-bits='64' id='d577651b'/>
    <pointer-type-def type-id='d577651b' size-in-bits='64' id='3bf44c23'/>
    <pointer-type-def type-id='7d4cfde7' size-in-bits='64' id='58de6763'/>
    <pointer-type-def type-id='8fdd1be8' size-in-bits='64' id='6cff59c2'/>
    <pointer-type-def type-id='ae0f4ec2' size-in-bits='64' id='309ca8d4'/>
    <pointer-type-def type-id='ebfcf53b' size-in-bits='64' id='30e446af'/>
    <pointer-type-def type-id='84527948' size-in-bits='64' id='2ba2e592'/>
    <pointer-type-def type-id='d7aff605' size-in-bits='64' id='5a824ed1'/>
    <pointer-type-def type-id='394683a3' size-in-bits='64' id='74a9a597'/>
    <pointer-type-def type-id='a0b80fcb' size-in-bits='64' id='a1fbc035'/>
    <pointer-type-def type-id='7db8ca74' size-in-bits='64' id='94ccd6b6'/>
    <pointer-type-def type-id='56db8290' size-in-bits='64' id='674851c2'/>
    <pointer-type-def type-id='75799d61' size-in-bits='64' id='b52981b3'/>
    <pointer-type-def type-id='edd0ad1e' size-in-bits='64' id='fe3b9370'/>
    <pointer-type-def type-id='8f92235e' size-in-bits='64' id='90421557'/>
    <pointer-type-def type-id='9c313c2d' size-in-bits='64' id='5d6479ae'/>
    <pointer-type-def type-id='62b80183' size-in-bits='64' id='fb839a3f'/>
    <pointer-type-def type-id='66b5a8ed' size-in-bits='64' id='9b531561'/>
    <pointer-type-def type-id='4f4516b8' size-in-bits='64' id='e0c3f48a'/>
    <pointer-type-def type-id='229fa393' size-in-bits='64' id='c2d4b307'/>
    <pointer-type-def type-id='f74915de' size-in-bits='64' id='6289b898'/>
    <pointer-type-def type-id='cdb4dfca' size-in-bits='64' id='ad81efc4'/>
    <pointer-type-def type-id='cc2c0de0' size-in-bits='64' id='8994fcfa'/>
    <pointer-type-def type-id='61f93537' size-in-bits='64' id='4a2c46f3'/>
    <pointer-type-def type-id='89991092' size-in-bits='64' id='2eb432d4'/>
    <pointer-type-def type-id='c46af86e' size-in-bits='64' id='b0e102c8'/>
    <pointer-type-def type-id='2d6002b8' size-in-bits='64' id='88b883ba'/>
    <pointer-type-def type-id='48b5725f' size-in-bits='64' id='eaa32e2f'/>
    <pointer-type-def type-id='f43c3d83' size-in-bits='64' id='a5def357'/>
    <pointer-type-def type-id='eaa32e2f' size-in-bits='64' id='63e171df'/>
    <class-decl name='ibv_mr' is-struct='yes' visibility='default' is-declaration-only='yes' id='29622a92'/>
    <class-decl name='ibv_pd' is-struct='yes' visibility='default' is-declaration-only='yes' id='391f5dd5'/>
    <class-decl name='ibv_qp' is-struct='yes' visibility='default' is-declaration-only='yes' id='1f1cf650'/>
    <class-decl name='rdk_conn' is-struct='yes' visibility='default' is-declaration-only='yes' id='b5338a37'/>
    <class-decl name='rdk_domain' is-struct='yes' visibility='default' is-declaration-only='yes' id='79498d19'/>
    <class-decl name='rdk_listener' is-struct='yes' visibility='default' is-declaration-only='yes' id='77d67f89'/>
    <class-decl name='rdk_poller' is-struct='yes' visibility='default' is-declaration-only='yes' id='3ef0eb47'/>
    <class-decl name='rdk_qp' is-struct='yes' visibility='default' is-declaration-only='yes' id='b5ce6acc'/>
    <class-decl name='rdk_region' is-struct='yes' visibility='default' is-declaration-only='yes' id='e7228195'/>
    <class-decl name='rdk_request' is-struct='yes' visibility='default' is-declaration-only='yes' id='11e9ab8a'/>
    <class-decl name='rdk_srq' is-struct='yes' visibility='default' is-declaration-only='yes' id='c4967a6b'/>
    <type-decl name='void' id='48b5725f'/>
    <var-decl name='function_rdk_accept' type-id='42663818' mangled-name='function_rdk_accept' visibility='default' elf-symbol-id='function_rdk_accept'/>
    <var-decl name='function_rdk_borrow' type-id='94ccd6b6' mangled-name='function_rdk_borrow' visibility='default' elf-symbol-id='function_rdk_borrow'/>
    <var-decl name='function_rdk_close' type-id='88d3010d' mangled-name='function_rdk_close' visibility='default' elf-symbol-id='function_rdk_close'/>
    <var-decl name='function_rdk_close_start' type-id='88d3010d' mangled-name='function_rdk_close_start' visibility='default' elf-symbol-id='function_rdk_close_start'/>
    <var-decl name='function_rdk_commit' type-id='ebd86306' mangled-name='function_rdk_commit' visibility='default' elf-symbol-id='function_rdk_commit'/>
    <var-decl name='function_rdk_compare_swap' type-id='88c9f6f2' mangled-name='function_rdk_compare_swap' visibility='default' elf-symbol-id='function_rdk_compare_swap'/>
    <var-decl name='function_rdk_conn_counters' type-id='fec3a021' mangled-name='function_rdk_conn_counters' visibility='default' elf-symbol-id='function_rdk_conn_counters'/>
    <var-decl name='function_rdk_conn_domain' type-id='df413114' mangled-name='function_rdk_conn_domain' visibility='default' elf-symbol-id='function_rdk_conn_domain'/>
    <var-decl name='function_rdk_conn_ibv_qp' type-id='f84eb21b' mangled-name='function_rdk_conn_ibv_qp' visibility='default' elf-symbol-id='function_rdk_conn_ibv_qp'/>
    <var-decl name='function_rdk_conn_info' type-id='2c16e3b6' mangled-name='function_rdk_conn_info' visibility='default' elf-symbol-id='function_rdk_conn_info'/>
    <var-decl name='function_rdk_conn_private_data' type-id='309ca8d4' mangled-name='function_rdk_conn_private_data' visibility='default' elf-symbol-id='function_rdk_conn_private_data'/>
    <var-decl name='function_rdk_connect' type-id='a425e483' mangled-name='function_rdk_connect' visibility='default' elf-symbol-id='function_rdk_connect'/>
    <var-decl name='function_rdk_connect_start' type-id='a425e483' mangled-name='function_rdk_connect_start' visibility='default' elf-symbol-id='function_rdk_connect_start'/>
    <var-decl name='function_rdk_device_list_close' type-id='c2d4b307' mangled-name='function_rdk_device_list_close' visibility='default' elf-symbol-id='function_rdk_device_list_close'/>
    <var-decl name='function_rdk_domain_close' type-id='6289b898' mangled-name='function_rdk_domain_close' visibility='default' elf-symbol-id='function_rdk_domain_close'/>
    <var-decl name='function_rdk_domain_ibv_pd' type-id='5e1c31e8' mangled-name='function_rdk_domain_ibv_pd' visibility='default' elf-symbol-id='function_rdk_domain_ibv_pd'/>
    <var-decl name='function_rdk_domain_open' type-id='d826b8d5' mangled-name='function_rdk_domain_open' visibility='default' elf-symbol-id='function_rdk_domain_open'/>
    <var-decl name='function_rdk_established' type-id='a1fbc034' mangled-name='function_rdk_established' visibility='default' elf-symbol-id='function_rdk_established'/>
    <var-decl name='function_rdk_exchange' type-id='31145fa7' mangled-name='function_rdk_exchange' visibility='default' elf-symbol-id='function_rdk_exchange'/>
    <var-decl name='function_rdk_fetch_add' type-id='48259b90' mangled-name='function_rdk_fetch_add' visibility='default' elf-symbol-id='function_rdk_fetch_add'/>
    <var-decl name='function_rdk_flush' type-id='a1fbc034' mangled-name='function_rdk_flush' visibility='default' elf-symbol-id='function_rdk_flush'/>
    <var-decl name='function_rdk_last_error' type-id='e5f872ed' mangled-name='function_rdk_last_error' visibility='default' elf-symbol-id='function_rdk_last_error'/>
    <var-decl name='function_rdk_list_devices' type-id='855aff65' mangled-name='function_rdk_list_devices' visibility='default' elf-symbol-id='function_rdk_list_devices'/>
    <var-decl name='function_rdk_listen' type-id='f93a0355' mangled-name='function_rdk_listen' visibility='default' elf-symbol-id='function_rdk_listen'/>
    <var-decl name='function_rdk_listener_close' type-id='ad81efc4' mangled-name='function_rdk_listener_close' visibility='default' elf-symbol-id='function_rdk_listener_close'/>
    <var-decl name='function_rdk_listener_port' type-id='570d0cdc' mangled-name='function_rdk_listener_port' visibility='default' elf-symbol-id='function_rdk_listener_port'/>
    <var-decl name='function_rdk_listener_shutdown' type-id='ad81efc4' mangled-name='function_rdk_listener_shutdown' visibility='default' elf-symbol-id='function_rdk_listener_shutdown'/>
    <var-decl name='function_rdk_next_request' type-id='a752fdb5' mangled-name='function_rdk_next_request' visibility='default' elf-symbol-id='function_rdk_next_request'/>
    <var-decl name='function_rdk_peek' type-id='a1fbc035' mangled-name='function_rdk_peek' visibility='default' elf-symbol-id='function_rdk_peek'/>
    <var-decl name='function_rdk_poll' type-id='674851c2' mangled-name='function_rdk_poll' visibility='default' elf-symbol-id='function_rdk_poll'/>
    <var-decl name='function_rdk_poller_add' type-id='514b52fd' mangled-name='function_rdk_poller_add' visibility='default' elf-symbol-id='function_rdk_poller_add'/>
    <var-decl name='function_rdk_poller_add_listener' type-id='13d3758f' mangled-name='function_rdk_poller_add_listener' visibility='default' elf-symbol-id='function_rdk_poller_add_listener'/>
    <var-decl name='function_rdk_poller_close' type-id='8994fcfa' mangled-name='function_rdk_poller_close' visibility='default' elf-symbol-id='function_rdk_poller_close'/>
    <var-decl name='function_rdk_poller_create' type-id='59a675d6' mangled-name='function_rdk_poller_create' visibility='default' elf-symbol-id='function_rdk_poller_create'/>
    <var-decl name='function_rdk_poller_fd' type-id='4b815e65' mangled-name='function_rdk_poller_fd' visibility='default' elf-symbol-id='function_rdk_poller_fd'/>
    <var-decl name='function_rdk_poller_remove' type-id='4dab1841' mangled-name='function_rdk_poller_remove' visibility='default' elf-symbol-id='function_rdk_poller_remove'/>
    <var-decl name='function_rdk_poller_remove_listener' type-id='15ae02a3' mangled-name='function_rdk_poller_remove_listener' visibility='default' elf-symbol-id='function_rdk_poller_remove_listener'/>
    <var-decl name='function_rdk_poller_shutdown' type-id='8994fcfa' mangled-name='function_rdk_poller_shutdown' visibility='default' elf-symbol-id='function_rdk_poller_shutdown'/>
    <var-decl name='function_rdk_poller_wait' type-id='fe3b9370' mangled-name='function_rdk_poller_wait' visibility='default' elf-symbol-id='function_rdk_poller_wait'/>
    <var-decl name='function_rdk_poller_watch' type-id='ea127e7b' mangled-name='function_rdk_poller_watch' visibility='default' elf-symbol-id='function_rdk_poller_watch'/>
    <var-decl name='function_rdk_post' type-id='74a9a597' mangled-name='function_rdk_post' visibility='default' elf-symbol-id='function_rdk_post'/>
    <var-decl name='function_rdk_qp_address' type-id='7b35f5da' mangled-name='function_rdk_qp_address' visibility='default' elf-symbol-id='function_rdk_qp_address'/>
    <var-decl name='function_rdk_qp_close' type-id='4a2c46f3' mangled-name='function_rdk_qp_close' visibility='default' elf-symbol-id='function_rdk_qp_close'/>
    <var-decl name='function_rdk_qp_connect' type-id='fc35d95e' mangled-name='function_rdk_qp_connect' visibility='default' elf-symbol-id='function_rdk_qp_connect'/>
    <var-decl name='function_rdk_qp_create' type-id='f12d78a1' mangled-name='function_rdk_qp_create' visibility='default' elf-symbol-id='function_rdk_qp_create'/>
    <var-decl name='function_rdk_qp_domain' type-id='e953945d' mangled-name='function_rdk_qp_domain' visibility='default' elf-symbol-id='function_rdk_qp_domain'/>
    <var-decl name='function_rdk_qp_set_psn' type-id='1112e216' mangled-name='function_rdk_qp_set_psn' visibility='default' elf-symbol-id='function_rdk_qp_set_psn'/>
    <var-decl name='function_rdk_qp_state' type-id='866656db' mangled-name='function_rdk_qp_state' visibility='default' elf-symbol-id='function_rdk_qp_state'/>
    <var-decl name='function_rdk_qp_transition' type-id='c8a2c0d8' mangled-name='function_rdk_qp_transition' visibility='default' elf-symbol-id='function_rdk_qp_transition'/>
    <var-decl name='function_rdk_read' type-id='0dd6be15' mangled-name='function_rdk_read' visibility='default' elf-symbol-id='function_rdk_read'/>
    <var-decl name='function_rdk_recv' type-id='b52981b3' mangled-name='function_rdk_recv' visibility='default' elf-symbol-id='function_rdk_recv'/>
    <var-decl name='function_rdk_region_alloc' type-id='451b463b' mangled-name='function_rdk_region_alloc' visibility='default' elf-symbol-id='function_rdk_region_alloc'/>
    <var-decl name='function_rdk_region_close' type-id='2eb432d4' mangled-name='function_rdk_region_close' visibility='default' elf-symbol-id='function_rdk_region_close'/>
    <var-decl name='function_rdk_region_data' type-id='a5def357' mangled-name='function_rdk_region_data' visibility='default' elf-symbol-id='function_rdk_region_data'/>
    <var-decl name='function_rdk_region_ibv_mr' type-id='98cf9a5b' mangled-name='function_rdk_region_ibv_mr' visibility='default' elf-symbol-id='function_rdk_region_ibv_mr'/>
    <var-decl name='function_rdk_region_register' type-id='30b1eb77' mangled-name='function_rdk_region_register' visibility='default' elf-symbol-id='function_rdk_region_register'/>
    <var-decl name='function_rdk_region_remote' type-id='58de6763' mangled-name='function_rdk_region_remote' visibility='default' elf-symbol-id='function_rdk_region_remote'/>
    <var-decl name='function_rdk_release' type-id='88d3010d' mangled-name='function_rdk_release' visibility='default' elf-symbol-id='function_rdk_release'/>
    <var-decl name='function_rdk_remote_make' type-id='6cff59c2' mangled-name='function_rdk_remote_make' visibility='default' elf-symbol-id='function_rdk_remote_make'/>
    <var-decl name='function_rdk_remote_parts' type-id='fb839a3f' mangled-name='function_rdk_remote_parts' visibility='default' elf-symbol-id='function_rdk_remote_parts'/>
    <var-decl name='function_rdk_request_accept' type-id='27278656' mangled-name='function_rdk_request_accept' visibility='default' elf-symbol-id='function_rdk_request_accept'/>
    <var-decl name='function_rdk_request_accept_start' type-id='27278656' mangled-name='function_rdk_request_accept_start' visibility='default' elf-symbol-id='function_rdk_request_accept_start'/>
    <var-decl name='function_rdk_request_domain' type-id='e0f1fda7' mangled-name='function_rdk_request_domain' visibility='default' elf-symbol-id='function_rdk_request_domain'/>
    <var-decl name='function_rdk_request_peer' type-id='dd782b19' mangled-name='function_rdk_request_peer' visibility='default' elf-symbol-id='function_rdk_request_peer'/>
    <var-decl name='function_rdk_request_private_data' type-id='30e446af' mangled-name='function_rdk_request_private_data' visibility='default' elf-symbol-id='function_rdk_request_private_data'/>
    <var-decl name='function_rdk_request_reject' type-id='b0e102c8' mangled-name='function_rdk_request_reject' visibility='default' elf-symbol-id='function_rdk_request_reject'/>
    <var-decl name='function_rdk_reserve' type-id='51d245e4' mangled-name='function_rdk_reserve' visibility='default' elf-symbol-id='function_rdk_reserve'/>
    <var-decl name='function_rdk_send' type-id='b52981b2' mangled-name='function_rdk_send' visibility='default' elf-symbol-id='function_rdk_send'/>
    <var-decl name='function_rdk_send_batch' type-id='5a824ed1' mangled-name='function_rdk_send_batch' visibility='default' elf-symbol-id='function_rdk_send_batch'/>
    <var-decl name='function_rdk_set_log' type-id='921e0da3' mangled-name='function_rdk_set_log' visibility='default' elf-symbol-id='function_rdk_set_log'/>
    <var-decl name='function_rdk_shutdown' type-id='e0c3f48a' mangled-name='function_rdk_shutdown' visibility='default' elf-symbol-id='function_rdk_shutdown'/>
    <var-decl name='function_rdk_shutdown_recv' type-id='e0c3f48a' mangled-name='function_rdk_shutdown_recv' visibility='default' elf-symbol-id='function_rdk_shutdown_recv'/>
    <var-decl name='function_rdk_srq_available' type-id='2ba2e592' mangled-name='function_rdk_srq_available' visibility='default' elf-symbol-id='function_rdk_srq_available'/>
    <var-decl name='function_rdk_srq_close' type-id='88b883ba' mangled-name='function_rdk_srq_close' visibility='default' elf-symbol-id='function_rdk_srq_close'/>
    <var-decl name='function_rdk_srq_create' type-id='e18d0394' mangled-name='function_rdk_srq_create' visibility='default' elf-symbol-id='function_rdk_srq_create'/>
    <var-decl name='function_rdk_strerror' type-id='36b5e028' mangled-name='function_rdk_strerror' visibility='default' elf-symbol-id='function_rdk_strerror'/>
    <var-decl name='function_rdk_unreserve' type-id='88d3010d' mangled-name='function_rdk_unreserve' visibility='default' elf-symbol-id='function_rdk_unreserve'/>
    <var-decl name='function_rdk_version' type-id='e5f872ed' mangled-name='function_rdk_version' visibility='default' elf-symbol-id='function_rdk_version'/>
    <var-decl name='function_rdk_write' type-id='0dd6be15' mangled-name='function_rdk_write' visibility='default' elf-symbol-id='function_rdk_write'/>
    <var-decl name='type_rdk_log_level' type-id='c5dccc5b' mangled-name='type_rdk_log_level' visibility='default' elf-symbol-id='type_rdk_log_level'/>
    <var-decl name='type_rdk_setup' type-id='b818ff41' mangled-name='type_rdk_setup' visibility='default' elf-symbol-id='type_rdk_setup'/>
    <var-decl name='type_rdk_op_kind' type-id='d35f40e6' mangled-name='type_rdk_op_kind' visibility='default' elf-symbol-id='type_rdk_op_kind'/>
    <var-decl name='type_rdk_state' type-id='9cc26fc9' mangled-name='type_rdk_state' visibility='default' elf-symbol-id='type_rdk_state'/>
    <var-decl name='type_rdk_side' type-id='16bf7ddf' mangled-name='type_rdk_side' visibility='default' elf-symbol-id='type_rdk_side'/>
    <var-decl name='type_rdk_link' type-id='012cd164' mangled-name='type_rdk_link' visibility='default' elf-symbol-id='type_rdk_link'/>
    <var-decl name='type_rdk_error' type-id='75856c02' mangled-name='type_rdk_error' visibility='default' elf-symbol-id='type_rdk_error'/>
    <var-decl name='type_rdk_access' type-id='f6c0100e' mangled-name='type_rdk_access' visibility='default' elf-symbol-id='type_rdk_access'/>
    <var-decl name='type_rdk_event_kind' type-id='be0a8c17' mangled-name='type_rdk_event_kind' visibility='default' elf-symbol-id='type_rdk_event_kind'/>
    <var-decl name='type_rdk_options' type-id='7b44c9ea' mangled-name='type_rdk_options' visibility='default' elf-symbol-id='type_rdk_options'/>
    <var-decl name='type_rdk_remote' type-id='9d0c8bd2' mangled-name='type_rdk_remote' visibility='default' elf-symbol-id='type_rdk_remote'/>
    <var-decl name='type_rdk_op' type-id='a1845ea3' mangled-name='type_rdk_op' visibility='default' elf-symbol-id='type_rdk_op'/>
    <var-decl name='type_rdk_completion' type-id='cc16380a' mangled-name='type_rdk_completion' visibility='default' elf-symbol-id='type_rdk_completion'/>
    <var-decl name='type_rdk_event' type-id='b5995b0c' mangled-name='type_rdk_event' visibility='default' elf-symbol-id='type_rdk_event'/>
    <var-decl name='type_rdk_endpoint' type-id='444f3ec5' mangled-name='type_rdk_endpoint' visibility='default' elf-symbol-id='type_rdk_endpoint'/>
    <var-decl name='type_rdk_gid' type-id='9d8bda2c' mangled-name='type_rdk_gid' visibility='default' elf-symbol-id='type_rdk_gid'/>
    <var-decl name='type_rdk_port' type-id='9e11181f' mangled-name='type_rdk_port' visibility='default' elf-symbol-id='type_rdk_port'/>
    <var-decl name='type_rdk_device' type-id='10c4e4be' mangled-name='type_rdk_device' visibility='default' elf-symbol-id='type_rdk_device'/>
    <var-decl name='type_rdk_device_list' type-id='db7e92bb' mangled-name='type_rdk_device_list' visibility='default' elf-symbol-id='type_rdk_device_list'/>
    <var-decl name='type_rdk_info' type-id='e70cd208' mangled-name='type_rdk_info' visibility='default' elf-symbol-id='type_rdk_info'/>
    <var-decl name='type_rdk_counters' type-id='62fbfa01' mangled-name='type_rdk_counters' visibility='default' elf-symbol-id='type_rdk_counters'/>
    <var-decl name='constant_RDK_CONNECT' type-id='26c9ace9' mangled-name='constant_RDK_CONNECT' visibility='default' elf-symbol-id='constant_RDK_CONNECT'/>
    <var-decl name='constant_RDK_EACCESS' type-id='3e2955e2' mangled-name='constant_RDK_EACCESS' visibility='default' elf-symbol-id='constant_RDK_EACCESS'/>
    <var-decl name='constant_RDK_EADDRINUSE' type-id='8a31df03' mangled-name='constant_RDK_EADDRINUSE' visibility='default' elf-symbol-id='constant_RDK_EADDRINUSE'/>
    <var-decl name='constant_RDK_ECLOSED' type-id='21740f30' mangled-name='constant_RDK_ECLOSED' visibility='default' elf-symbol-id='constant_RDK_ECLOSED'/>
    <var-decl name='constant_RDK_EINTERNAL' type-id='ddde5b91' mangled-name='constant_RDK_EINTERNAL' visibility='default' elf-symbol-id='constant_RDK_EINTERNAL'/>
    <var-decl name='constant_RDK_EINVAL' type-id='a38a50e6' mangled-name='constant_RDK_EINVAL' visibility='default' elf-symbol-id='constant_RDK_EINVAL'/>
    <var-decl name='constant_RDK_ELOST' type-id='ba473686' mangled-name='constant_RDK_ELOST' visibility='default' elf-symbol-id='constant_RDK_ELOST'/>
    <var-decl name='constant_RDK_EMSGSIZE' type-id='32ffb6f0' mangled-name='constant_RDK_EMSGSIZE' visibility='default' elf-symbol-id='constant_RDK_EMSGSIZE'/>
    <var-decl name='constant_RDK_ENODEV' type-id='e9c0ae5e' mangled-name='constant_RDK_ENODEV' visibility='default' elf-symbol-id='constant_RDK_ENODEV'/>
    <var-decl name='constant_RDK_ENOMEM' type-id='db58623c' mangled-name='constant_RDK_ENOMEM' visibility='default' elf-symbol-id='constant_RDK_ENOMEM'/>
    <var-decl name='constant_RDK_ENOTSUP' type-id='611b344b' mangled-name='constant_RDK_ENOTSUP' visibility='default' elf-symbol-id='constant_RDK_ENOTSUP'/>
    <var-decl name='constant_RDK_EPROTO' type-id='fe0f98f6' mangled-name='constant_RDK_EPROTO' visibility='default' elf-symbol-id='constant_RDK_EPROTO'/>
    <var-decl name='constant_RDK_EREFUSED' type-id='36fadaf8' mangled-name='constant_RDK_EREFUSED' visibility='default' elf-symbol-id='constant_RDK_EREFUSED'/>
    <var-decl name='constant_RDK_ESHUTDOWN' type-id='ca061c9a' mangled-name='constant_RDK_ESHUTDOWN' visibility='default' elf-symbol-id='constant_RDK_ESHUTDOWN'/>
    <var-decl name='constant_RDK_ESYSTEM' type-id='c95ebd71' mangled-name='constant_RDK_ESYSTEM' visibility='default' elf-symbol-id='constant_RDK_ESYSTEM'/>
    <var-decl name='constant_RDK_ETIMEDOUT' type-id='a0693ae9' mangled-name='constant_RDK_ETIMEDOUT' visibility='default' elf-symbol-id='constant_RDK_ETIMEDOUT'/>
    <var-decl name='constant_RDK_EUNREACHABLE' type-id='46697f36' mangled-name='constant_RDK_EUNREACHABLE' visibility='default' elf-symbol-id='constant_RDK_EUNREACHABLE'/>
    <var-decl name='constant_RDK_EVENT_CLOSED' type-id='bec3f690' mangled-name='constant_RDK_EVENT_CLOSED' visibility='default' elf-symbol-id='constant_RDK_EVENT_CLOSED'/>
    <var-decl name='constant_RDK_EVENT_COMPLETION' type-id='6b5e561e' mangled-name='constant_RDK_EVENT_COMPLETION' visibility='default' elf-symbol-id='constant_RDK_EVENT_COMPLETION'/>
    <var-decl name='constant_RDK_EVENT_CONNECTED' type-id='aff05587' mangled-name='constant_RDK_EVENT_CONNECTED' visibility='default' elf-symbol-id='constant_RDK_EVENT_CONNECTED'/>
    <var-decl name='constant_RDK_EVENT_READABLE' type-id='bd38fdbc' mangled-name='constant_RDK_EVENT_READABLE' visibility='default' elf-symbol-id='constant_RDK_EVENT_READABLE'/>
    <var-decl name='constant_RDK_EVENT_REQUEST' type-id='4ea119b1' mangled-name='constant_RDK_EVENT_REQUEST' visibility='default' elf-symbol-id='constant_RDK_EVENT_REQUEST'/>
    <var-decl name='constant_RDK_EVENT_WRITABLE' type-id='3850eda8' mangled-name='constant_RDK_EVENT_WRITABLE' visibility='default' elf-symbol-id='constant_RDK_EVENT_WRITABLE'/>
    <var-decl name='constant_RDK_FOREVER' type-id='0a1fb8a8' mangled-name='constant_RDK_FOREVER' visibility='default' elf-symbol-id='constant_RDK_FOREVER'/>
    <var-decl name='constant_RDK_LINK_INFINIBAND' type-id='da484d92' mangled-name='constant_RDK_LINK_INFINIBAND' visibility='default' elf-symbol-id='constant_RDK_LINK_INFINIBAND'/>
    <var-decl name='constant_RDK_LINK_IWARP' type-id='5302bf93' mangled-name='constant_RDK_LINK_IWARP' visibility='default' elf-symbol-id='constant_RDK_LINK_IWARP'/>
    <var-decl name='constant_RDK_LINK_ROCE' type-id='4f0e4dad' mangled-name='constant_RDK_LINK_ROCE' visibility='default' elf-symbol-id='constant_RDK_LINK_ROCE'/>
    <var-decl name='constant_RDK_LISTEN' type-id='7f0551b6' mangled-name='constant_RDK_LISTEN' visibility='default' elf-symbol-id='constant_RDK_LISTEN'/>
    <var-decl name='constant_RDK_LOG_DEBUG' type-id='e68a4aed' mangled-name='constant_RDK_LOG_DEBUG' visibility='default' elf-symbol-id='constant_RDK_LOG_DEBUG'/>
    <var-decl name='constant_RDK_LOG_ERROR' type-id='47138d5c' mangled-name='constant_RDK_LOG_ERROR' visibility='default' elf-symbol-id='constant_RDK_LOG_ERROR'/>
    <var-decl name='constant_RDK_LOG_INFO' type-id='4e27c322' mangled-name='constant_RDK_LOG_INFO' visibility='default' elf-symbol-id='constant_RDK_LOG_INFO'/>
    <var-decl name='constant_RDK_LOG_OFF' type-id='bd267c97' mangled-name='constant_RDK_LOG_OFF' visibility='default' elf-symbol-id='constant_RDK_LOG_OFF'/>
    <var-decl name='constant_RDK_LOG_TRACE' type-id='459045c7' mangled-name='constant_RDK_LOG_TRACE' visibility='default' elf-symbol-id='constant_RDK_LOG_TRACE'/>
    <var-decl name='constant_RDK_LOG_WARN' type-id='9bf0525a' mangled-name='constant_RDK_LOG_WARN' visibility='default' elf-symbol-id='constant_RDK_LOG_WARN'/>
    <var-decl name='constant_RDK_OFF' type-id='8e84de1a' mangled-name='constant_RDK_OFF' visibility='default' elf-symbol-id='constant_RDK_OFF'/>
    <var-decl name='constant_RDK_OP_COMPARE_SWAP' type-id='919ce3e4' mangled-name='constant_RDK_OP_COMPARE_SWAP' visibility='default' elf-symbol-id='constant_RDK_OP_COMPARE_SWAP'/>
    <var-decl name='constant_RDK_OP_FETCH_ADD' type-id='af755469' mangled-name='constant_RDK_OP_FETCH_ADD' visibility='default' elf-symbol-id='constant_RDK_OP_FETCH_ADD'/>
    <var-decl name='constant_RDK_OP_READ' type-id='cdd8ab03' mangled-name='constant_RDK_OP_READ' visibility='default' elf-symbol-id='constant_RDK_OP_READ'/>
    <var-decl name='constant_RDK_OP_SEND' type-id='d2cc8b39' mangled-name='constant_RDK_OP_SEND' visibility='default' elf-symbol-id='constant_RDK_OP_SEND'/>
    <var-decl name='constant_RDK_OP_WRITE' type-id='23e2a862' mangled-name='constant_RDK_OP_WRITE' visibility='default' elf-symbol-id='constant_RDK_OP_WRITE'/>
    <var-decl name='constant_RDK_OP_WRITE_IMMEDIATE' type-id='d04aca70' mangled-name='constant_RDK_OP_WRITE_IMMEDIATE' visibility='default' elf-symbol-id='constant_RDK_OP_WRITE_IMMEDIATE'/>
    <var-decl name='constant_RDK_QP_ERR' type-id='76f74168' mangled-name='constant_RDK_QP_ERR' visibility='default' elf-symbol-id='constant_RDK_QP_ERR'/>
    <var-decl name='constant_RDK_QP_INIT' type-id='78b17aaf' mangled-name='constant_RDK_QP_INIT' visibility='default' elf-symbol-id='constant_RDK_QP_INIT'/>
    <var-decl name='constant_RDK_QP_RESET' type-id='9ec0755c' mangled-name='constant_RDK_QP_RESET' visibility='default' elf-symbol-id='constant_RDK_QP_RESET'/>
    <var-decl name='constant_RDK_QP_RTR' type-id='f46c1ddf' mangled-name='constant_RDK_QP_RTR' visibility='default' elf-symbol-id='constant_RDK_QP_RTR'/>
    <var-decl name='constant_RDK_QP_RTS' type-id='f36c1c4c' mangled-name='constant_RDK_QP_RTS' visibility='default' elf-symbol-id='constant_RDK_QP_RTS'/>
    <var-decl name='constant_RDK_REMOTE_ATOMIC' type-id='9783d705' mangled-name='constant_RDK_REMOTE_ATOMIC' visibility='default' elf-symbol-id='constant_RDK_REMOTE_ATOMIC'/>
    <var-decl name='constant_RDK_REMOTE_READ' type-id='e5aad708' mangled-name='constant_RDK_REMOTE_READ' visibility='default' elf-symbol-id='constant_RDK_REMOTE_READ'/>
    <var-decl name='constant_RDK_REMOTE_WRITE' type-id='27422f43' mangled-name='constant_RDK_REMOTE_WRITE' visibility='default' elf-symbol-id='constant_RDK_REMOTE_WRITE'/>
    <var-decl name='constant_RDK_SETUP_CM' type-id='4854229f' mangled-name='constant_RDK_SETUP_CM' visibility='default' elf-symbol-id='constant_RDK_SETUP_CM'/>
    <var-decl name='constant_RDK_SETUP_TCP' type-id='0c23335e' mangled-name='constant_RDK_SETUP_TCP' visibility='default' elf-symbol-id='constant_RDK_SETUP_TCP'/>
    <function-type size-in-bits='64' id='7d4cfde7'>
      <parameter type-id='06880ac6'/>
      <return type-id='a5eed77b'/>
    </function-type>
    <function-type size-in-bits='64' id='8fdd1be8'>
      <parameter type-id='9c313c2d'/>
      <parameter type-id='9c313c2d'/>
      <parameter type-id='8f92235e'/>
      <return type-id='a5eed77b'/>
    </function-type>
    <function-type size-in-bits='64' id='403dbc71'>
      <return type-id='80f4b756'/>
    </function-type>
    <function-type size-in-bits='64' id='3f5a12fd'>
      <parameter type-id='3a3a3c95'/>
      <return type-id='80f4b756'/>
    </function-type>
    <function-type size-in-bits='64' id='cacf0f16'>
      <parameter type-id='95e97e5e'/>
      <return type-id='80f4b756'/>
    </function-type>
    <function-type size-in-bits='64' id='8e0dae2f'>
      <parameter type-id='80f4b756'/>
      <parameter type-id='9772d470'/>
      <parameter type-id='a33b7c3f'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='d1a48ed9'>
      <parameter type-id='80f4b756'/>
      <parameter type-id='9772d470'/>
      <parameter type-id='6dfc42f1'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='539be961'>
      <parameter type-id='80f4b756'/>
      <parameter type-id='9772d470'/>
      <parameter type-id='1b8eb251'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='635ca5c3'>
      <parameter type-id='80f4b756'/>
      <parameter type-id='385f5be3'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='95e97e5e'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='6cac08e9'>
      <parameter type-id='80f4b756'/>
      <parameter type-id='f4318bc8'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='2df7fbd7'>
      <parameter type-id='98718f30'/>
      <parameter type-id='b9a89584'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='2a812e85'>
      <parameter type-id='98718f30'/>
      <parameter type-id='8000da2e'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='42caff3c'>
      <parameter type-id='98718f30'/>
      <parameter type-id='14b01cfd'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='ae0f4ec2'>
      <parameter type-id='98718f30'/>
      <parameter type-id='63e171df'/>
      <return type-id='79a0948f'/>
    </function-type>
    <function-type size-in-bits='64' id='db1e0106'>
      <parameter type-id='b56e876e'/>
      <parameter type-id='db040e9d'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='75ac227a'>
      <parameter type-id='8279983a'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='95fb1c5c'>
      <parameter type-id='9772d470'/>
      <parameter type-id='ed79200f'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='cd896365'>
      <parameter type-id='9772d470'/>
      <parameter type-id='8998b400'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='26450b47'>
      <parameter type-id='3cbbaea5'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='45df8258'>
      <parameter type-id='3cbbaea5'/>
      <parameter type-id='d4170562'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='4fb2d937'>
      <parameter type-id='06880ac6'/>
      <parameter type-id='9f582c6e'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='ebfcf53b'>
      <parameter type-id='3a3a3c95'/>
      <parameter type-id='63e171df'/>
      <return type-id='79a0948f'/>
    </function-type>
    <function-type size-in-bits='64' id='84527948'>
      <parameter type-id='a6fdb022'/>
      <return type-id='79a0948f'/>
    </function-type>
    <function-type size-in-bits='64' id='f28ca3b7'>
      <parameter type-id='64516e5f'/>
      <parameter type-id='60ece28d'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='b25209c9'>
      <parameter type-id='6368f60f'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='d7aff605'>
      <parameter type-id='6368f60f'/>
      <parameter type-id='2c556848'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='95e97e5e'/>
      <return type-id='79a0948f'/>
    </function-type>
    <function-type size-in-bits='64' id='394683a3'>
      <parameter type-id='6368f60f'/>
      <parameter type-id='14a6a7fb'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='79a0948f'/>
    </function-type>
    <function-type size-in-bits='64' id='39547276'>
      <parameter type-id='6368f60f'/>
      <parameter type-id='54ec1658'/>
      <parameter type-id='9c313c2d'/>
      <parameter type-id='9c313c2d'/>
      <parameter type-id='5d6479ae'/>
      <parameter type-id='95e97e5e'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='f826df60'>
      <parameter type-id='6368f60f'/>
      <parameter type-id='54ec1658'/>
      <parameter type-id='9c313c2d'/>
      <parameter type-id='9c313c2d'/>
      <parameter type-id='9c313c2d'/>
      <parameter type-id='5d6479ae'/>
      <parameter type-id='95e97e5e'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='a0b80fca'>
      <parameter type-id='6368f60f'/>
      <parameter type-id='95e97e5e'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='a0b80fcb'>
      <parameter type-id='6368f60f'/>
      <parameter type-id='95e97e5e'/>
      <return type-id='79a0948f'/>
    </function-type>
    <function-type size-in-bits='64' id='7db8ca74'>
      <parameter type-id='6368f60f'/>
      <parameter type-id='cc4b1be9'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='95e97e5e'/>
      <return type-id='79a0948f'/>
    </function-type>
    <function-type size-in-bits='64' id='56db8290'>
      <parameter type-id='6368f60f'/>
      <parameter type-id='e93208f7'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='95e97e5e'/>
      <return type-id='79a0948f'/>
    </function-type>
    <function-type size-in-bits='64' id='4b54bed4'>
      <parameter type-id='6368f60f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='95e97e5e'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='ed90a932'>
      <parameter type-id='6368f60f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='63e171df'/>
      <parameter type-id='95e97e5e'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='435dc819'>
      <parameter type-id='6368f60f'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='54ec1658'/>
      <parameter type-id='9c313c2d'/>
      <parameter type-id='95e97e5e'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='75799d60'>
      <parameter type-id='6368f60f'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='95e97e5e'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='75799d61'>
      <parameter type-id='6368f60f'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='95e97e5e'/>
      <return type-id='79a0948f'/>
    </function-type>
    <function-type size-in-bits='64' id='a564f352'>
      <parameter type-id='49608bc1'/>
      <parameter type-id='9772d470'/>
      <parameter type-id='3bf44c23'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='527f53b7'>
      <parameter type-id='49608bc1'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='f0981eec'/>
      <parameter type-id='3453ff0d'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='20f7d503'>
      <parameter type-id='49608bc1'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='f0981eec'/>
      <parameter type-id='3453ff0d'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='e93f6f46'>
      <parameter type-id='051f7b21'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='a33b7c3f'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='07705401'>
      <parameter type-id='051f7b21'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='ce083646'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='ed503879'>
      <parameter type-id='98fe653f'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='f8eef615'>
      <parameter type-id='98fe653f'/>
      <parameter type-id='6368f60f'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='8eddec7f'>
      <parameter type-id='98fe653f'/>
      <parameter type-id='6368f60f'/>
      <parameter type-id='f0981eec'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='c752f741'>
      <parameter type-id='98fe653f'/>
      <parameter type-id='6368f60f'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='edd0ad1e'>
      <parameter type-id='98fe653f'/>
      <parameter type-id='2574d6ef'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='95e97e5e'/>
      <return type-id='79a0948f'/>
    </function-type>
    <function-type size-in-bits='64' id='77defeff'>
      <parameter type-id='98fe653f'/>
      <parameter type-id='051f7b21'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='734a3cfb'>
      <parameter type-id='98fe653f'/>
      <parameter type-id='051f7b21'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='32b7e1f4'>
      <parameter type-id='8f44fc2a'/>
      <parameter type-id='ea676aad'/>
      <parameter type-id='a33b7c3f'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='1dfcd396'>
      <parameter type-id='8f44fc2a'/>
      <parameter type-id='c8142ead'/>
      <parameter type-id='ea676aad'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='caee5a0c'>
      <parameter type-id='8f44fc2a'/>
      <parameter type-id='8f92235e'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='64c8d31c'>
      <parameter type-id='7e0b7448'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='a33b7c3f'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='54082d8a'>
      <parameter type-id='6368f60f'/>
      <return type-id='49608bc1'/>
    </function-type>
    <function-type size-in-bits='64' id='e97c09e1'>
      <parameter type-id='8f44fc2a'/>
      <return type-id='49608bc1'/>
    </function-type>
    <function-type size-in-bits='64' id='dcf13f6b'>
      <parameter type-id='7e0b7448'/>
      <return type-id='49608bc1'/>
    </function-type>
    <function-type size-in-bits='64' id='62b80183'>
      <parameter type-id='54ec1658'/>
      <parameter type-id='5d6479ae'/>
      <parameter type-id='5d6479ae'/>
      <parameter type-id='90421557'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='66b5a8ed'>
      <parameter type-id='64516e5f'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='4f4516b8'>
      <parameter type-id='6368f60f'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='229fa393'>
      <parameter type-id='9900c232'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='f74915de'>
      <parameter type-id='49608bc1'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='cdb4dfca'>
      <parameter type-id='051f7b21'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='cc2c0de0'>
      <parameter type-id='98fe653f'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='61f93537'>
      <parameter type-id='8f44fc2a'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='89991092'>
      <parameter type-id='1b86e0f5'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='c46af86e'>
      <parameter type-id='7e0b7448'/>
      <parameter type-id='80f4b756'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='2d6002b8'>
      <parameter type-id='d577651b'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='f43c3d83'>
      <parameter type-id='06880ac6'/>
      <return type-id='eaa32e2f'/>
    </function-type>
  </abi-instr>
</abi-corpus>
