// Handles may be closed in any order, and what was made from a closed one keeps working.
#include "harness.h"

enum { CONN, REGION, DOMAIN, SRQ, LISTENER, HANDLES };

static int first;

static void server(side *self) {
    rdk_domain *domain;
    rdk_srq *srq;
    rdk_region *region;
    CHECK_OK(rdk_domain_open(self->host, NULL, &domain));
    CHECK_OK(rdk_srq_create(domain, &(rdk_options){.recv_depth = 64}, &srq));
    CHECK_OK(rdk_region_alloc(domain, 100, RDK_REMOTE_READ, &region));
    self->options.srq = srq;
    rdk_conn *conn = join(self);
    rdk_domain_close(rdk_conn_domain(conn)); // borrowed, so left alone

    for (int i = 0; i < HANDLES; i++) {
        switch ((first + i) % HANDLES) {
        case CONN:
            SEND_PATTERN(conn, 100, 1);
            RECV_PATTERN(conn, 100, 2);
            part(self, conn);
            break;
        case REGION:
            memset(rdk_region_data(region), 1, 100);
            rdk_region_close(region);
            break;
        case DOMAIN:
            rdk_domain_close(domain);
            break;
        case SRQ:
            rdk_srq_close(srq);
            break;
        case LISTENER:
            rdk_listener_close(self->listener);
            self->listener = NULL;
        }
    }
}

static void client(side *self) {
    rdk_conn *conn = join(self);
    RECV_PATTERN(conn, 100, 1);
    SEND_PATTERN(conn, 100, 2);
    part(self, conn);
}

void test(void) {
    for (first = 0; first < HANDLES; first++)
        run_pair(BY_LISTENER | FRAMED, server, client);
}
