// XRC carries messages from connectors to an acceptor, and refuses the other direction by name.
#include "harness.h"

enum { CLIENTS = 2, MESSAGES = 300 };

static bool shares_a_queue;

static void be_refused(side *self, const char *device) {
    char words[100];
    snprintf(words, sizeof words, "device %s does not support XRC", device);
    const char *address = address_of(self->host, free_port());
    rdk_domain *domain;
    self->options.xrc = true;
    CHECK_FAILS(rdk_listen(address, &self->options, &self->listener), RDK_ENOTSUP, words);
    CHECK_FAILS(rdk_connect(address, &self->options, &(rdk_conn *){0}), RDK_ENOTSUP, words);
    CHECK_OK(rdk_domain_open(self->host, NULL, &domain));
    CHECK_FAILS(rdk_srq_create(domain, &self->options, &self->options.srq), RDK_ENOTSUP, words);
    rdk_domain_close(domain);
}

static void need_xrc(side *self) {
    rdk_device_list *list;
    CHECK_OK(rdk_list_devices(NULL, &list));
    if (!list->devices[0].has_xrc) {
        CHECK(on_real_device() || on_iwarp());
        be_refused(self, list->devices[0].name);
        skip("the device has no XRC, and says so");
    }
    rdk_device_list_close(list);
}

static void lack_xrc(side *self) {
    add_limits("xrc=0");
    be_refused(self, "soft0");
}

// TCP setup may take any port, so it takes one that can.
static void pass_over_a_device_without(side *self) {
    setenv("RDMAKIT_SOFT_DEVICES", "2", true);
    add_limits("soft0:xrc=0");
    self->options.xrc = true;
    rdk_conn *conn = join(self);
    rdk_info info;
    CHECK_OK(rdk_conn_info(conn, &info));
    CHECK_CONTAINS(info.device, "soft1");
    part(self, conn);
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
        CHECK_FAILS(rdk_send(conns[c], "x", 1, PATIENCE), RDK_ENOTSUP, "XRC");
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
    if (on_real_device())
        return;
    run_alone(BY_LISTENER | PLAIN, lack_xrc);
    run_pair(BY_TCP | PLAIN, pass_over_a_device_without, pass_over_a_device_without);
}
