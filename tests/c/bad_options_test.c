// Each call that takes options refuses a bad one by its name.
#include "harness.h"

static const struct {
    rdk_options options;
    const char *words;
} cases[] = {
    {{.reserved[0] = 1}, "reserved"},
    {{.reserved[123] = 1}, "reserved"},
    {{.setup = 7}, "setup"},
    {{.private_data_len = 4}, "private_data"},
    {{.device = "\xff"}, "device"},
    {{.device = "soft:x"}, "port"},
    {{.gid = "first"}, "gid"},
    {{.backlog_limit = -7}, "backlog_limit"},
    {{.max_message = -7}, "max_message"},
    {{.buffer_size = RDK_OFF}, "buffer_size"},
    {{.buffer_size = INT32_MAX}, "buffer_size"},
    {{.recv_depth = -1}, "recv_depth"},
    {{.recv_depth = INT32_MAX}, "recv_depth"},
    {{.send_depth = RDK_OFF}, "send_depth"},
    {{.send_depth = INT32_MAX}, "send_depth"},
    {{.inline_size = -7}, "inline_size"},
    {{.connect_timeout_ms = -7}, "connect_timeout_ms"},
    {{.close_timeout_ms = -7}, "close_timeout_ms"},
    {{.keepalive_ms = -7}, "keepalive_ms"},
    {{.retry_ms = -7}, "retry_ms"},
    {{.spin_us = -7}, "spin_us"},
    {{.mtu = 1500}, "MTU"},
    {{.traffic_class = 256}, "traffic_class"},
};

void test(void) {
    const char *address = address_of(test_host(), free_port());
    rdk_listener *listener = NULL;
    rdk_conn *conn = NULL;
    rdk_qp *qp = NULL;
    for (size_t i = 0; i < COUNT(cases); i++) {
        printf("%s\n", cases[i].words);
        CHECK_FAILS(rdk_listen(address, &cases[i].options, &listener), RDK_EINVAL, cases[i].words);
        CHECK_FAILS(rdk_connect(address, &cases[i].options, &conn), RDK_EINVAL, cases[i].words);
        CHECK_FAILS(rdk_qp_create(&cases[i].options, &qp), RDK_EINVAL, cases[i].words);
    }
    CHECK(!listener && !conn && !qp);
}
