// A caller whose packets come from another GID than the one that it calls, as another host's do.
#ifndef OTHER_HOST_H
#define OTHER_HOST_H

#include "verbs_view.h"

#include <arpa/inet.h>
#include <rdma/rdma_cma.h>

static inline void expect_rejection(const char *source, const char *host, int port) {
    struct sockaddr_in from = {.sin_family = AF_INET}, to = {.sin_family = AF_INET, .sin_port = htons(port)};
    CHECK(inet_pton(AF_INET, source, &from.sin_addr) && inet_pton(AF_INET, host, &to.sin_addr));
    struct ibv_qp_init_attr shape = {.qp_type = IBV_QPT_RC, .cap = {1, 1, 1, 1, 0}};
    struct rdma_cm_id *id;
    CHECK_EQ(rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP), 0);
    CHECK_EQ(rdma_resolve_addr(id, (struct sockaddr *)&from, (struct sockaddr *)&to, PATIENCE), 0);
    CHECK_EQ(rdma_resolve_route(id, PATIENCE), 0);
    CHECK_EQ(rdma_create_qp(id, NULL, &shape), 0);
    CHECK_EQ(rdma_connect(id, NULL), -1);
    CHECK_EQ(id->event->event, RDMA_CM_EVENT_REJECTED);
    CHECK_CONTAINS(id->event->param.conn.private_data, "it serves only its own machine");
    rdma_destroy_qp(id);
    CHECK_EQ(rdma_destroy_id(id), 0);
}

// Both roles, on the plain wire: a loopback listener rejects a call from `source` to `host`, and takes the
// next from this machine.
static inline void serve_only_this_host(side *self, const char *source, const char *host) {
    self->host = "127.0.0.1";
    if (!self->is_server) {
        server_address(self);
        expect_rejection(source, host, self->port);
    }
    join_and_part(self);
}

#endif
