// XRC carries messages from connectors to an acceptor, and refuses the other direction by name.
#include "harness.h"

enum { CLIENTS = 2, MESSAGES = 300 };

static bool shares_a_queue;

static void need_xrc(side *self) {
    rdk_device_list *list;
    CHECK_OK(rdk_list_devices(NULL, &list));
    bool has_xrc = list->devices[0].has_xrc;
    rdk_device_list_close(list);
    if (has_xrc)
        return;
    CHECK(on_real_device());
    CHECK_FAILS(rdk_listen(address_of(self->host, 0), &(rdk_options){.xrc = true}, &self->listener),
                RDK_ENOTSUP, "XRC");
    skip("the device has no XRC, and says so");
}

static void server(side *self) {
    rdk_domain *domain = NULL;
    rdk_conn *conns[CLIENTS];
    self->options.xrc = true;
    self->options.private_data = "welcome";
    self->options.private_data_len = sizeof "welcome";
    if (shares_a_queue) {
        CHECK_OK(rdk_domain_open(self->host, NULL, &domain));
        CHECK_OK(rdk_srq_create(domain, &self->options, &self->options.srq));
    }
    for (int c = 0; c < CLIENTS; c++)
        conns[c] = join(self);
    for (int c = 0; c < CLIENTS; c++) {
        int seed;
        CHECK_FAILS(rdk_send(conns[c], "x", 1, PATIENCE), RDK_ENOTSUP, "XRC");
        CHECK_EQ(rdk_recv(conns[c], &seed, sizeof seed, PATIENCE), sizeof seed);
        for (int i = 0; i < MESSAGES; i++)
            RECV_PATTERN(conns[c], i * 50, seed + i);
        CHECK_EQ(rdk_peek(conns[c], PATIENCE), RDK_ECLOSED);
        CHECK_OK(rdk_close(conns[c]));
    }
    rdk_srq_close(self->options.srq);
    rdk_domain_close(domain);
}

static void client(side *self) {
    self->options.xrc = true;
    rdk_conn *conn = join(self);
    const void *data;
    int seed = 1000 * self->index;
    CHECK((size_t)CHECK_OK(rdk_conn_private_data(conn, &data)) >= sizeof "welcome");
    CHECK_EQ(strcmp(data, "welcome"), 0);
    CHECK_FAILS(rdk_recv(conn, NULL, 0, PATIENCE), RDK_ENOTSUP, "XRC");
    CHECK_OK(rdk_send(conn, &seed, sizeof seed, PATIENCE));
    for (int i = 0; i < MESSAGES; i++)
        SEND_PATTERN(conn, i * 50, seed + i);
    CHECK_OK(rdk_close(conn));
}

void test(void) {
    run_alone(BY_CM | PLAIN, need_xrc);
    run_group(BY_CM | ANY_WIRE, server, client, CLIENTS);
    shares_a_queue = true;
    run_group(BY_CM | PLAIN, server, client, CLIENTS);
}
