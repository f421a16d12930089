// Connections that share a receive queue each get their own messages, use its domain, and give its buffers
// back.
#include "sharing.h"

enum { CLIENTS = 4, MESSAGES = 100, BUFFER = 1024, DEPTH = 64 };

static size_t size_of(const side *self, int i) {
    return (size_t)i * 97 % (self->way & PLAIN ? BUFFER + 1 : 5 * BUFFER);
}

static void server(side *self) {
    rdk_domain *domain;
    rdk_conn *conns[CLIENTS];
    int seeds[CLIENTS];
    CHECK_OK(rdk_domain_open(self->host, NULL, &domain));
    CHECK_OK(rdk_srq_create(domain, &(rdk_options){.recv_depth = DEPTH, .buffer_size = BUFFER},
                            &self->options.srq));
    CHECK_EQ(rdk_srq_available(self->options.srq), DEPTH);
    rdk_region *region = new_region(domain, NULL, 64, RDK_REMOTE_READ);
    fill_pattern(rdk_region_data(region), 64, 9);

    for (int c = 0; c < CLIENTS; c++) {
        conns[c] = join(self);
        CHECK_EQ(rdk_recv(conns[c], &seeds[c], sizeof(int), PATIENCE), sizeof(int));
        send_name(conns[c], region);
    }
    // The last is read first, while the others' messages wait.
    for (int c = CLIENTS - 1; c >= 0; c--)
        for (int i = 0; i < MESSAGES; i++)
            RECV_PATTERN(conns[c], size_of(self, i), seeds[c] + i);
    meet(self);
    for (int c = 0; c < CLIENTS; c++)
        CHECK_OK(rdk_close(conns[c]));
    CHECK_EQ(rdk_srq_available(self->options.srq), DEPTH);
    rdk_srq_close(self->options.srq);
    rdk_region_close(region);
    rdk_domain_close(domain);
}

static void client(side *self) {
    rdk_conn *conn = join(self);
    int seed = 1000 * self->index;
    char buffer[64];
    CHECK_OK(rdk_send(conn, &seed, sizeof seed, PATIENCE));
    rdk_remote remote = receive_name(conn);
    CHECK_OK(rdk_read(conn, buffer, sizeof buffer, &remote, 0, PATIENCE));
    CHECK_PATTERN(buffer, sizeof buffer, 9);
    for (int i = 0; i < MESSAGES; i++)
        SEND_PATTERN(conn, size_of(self, i), seed + i);
    part(self, conn);
}

static void foreign_domain(side *self) {
    rdk_domain *own;
    CHECK_OK(rdk_domain_open(self->host, NULL, &own));
    CHECK_OK(rdk_domain_open(self->host, NULL, &self->options.domain));
    CHECK_OK(rdk_srq_create(own, NULL, &self->options.srq));
    CHECK_FAILS(rdk_listen(":0", &self->options, &self->listener), RDK_EINVAL, "another domain");
    rdk_srq_close(self->options.srq);
    rdk_domain_close(self->options.domain);
    rdk_domain_close(own);
}

void test(void) {
    run_group(EVERY_WAY | FLOODS, server, client, CLIENTS);
    run_alone(BY_CM | FRAMED, foreign_domain);
}
