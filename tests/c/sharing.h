// Regions for the tests of reads, writes and atomics.
#ifndef SHARING_H
#define SHARING_H

#include "harness.h"

// Makes a region of `memory`, or allocates one if that is NULL.
static inline rdk_region *new_region(rdk_domain *domain, const void *memory, size_t len, unsigned rights) {
    rdk_region *region;
    CHECK_OK(memory ? rdk_region_register(domain, memory, len, rights, &region)
                    : rdk_region_alloc(domain, len, rights, &region));
    return region;
}

static inline void send_name(rdk_conn *conn, const rdk_region *region) {
    rdk_remote name = rdk_region_remote(region);
    CHECK_OK(rdk_send(conn, &name, sizeof name, PATIENCE));
}

static inline rdk_remote receive_name(rdk_conn *conn) {
    rdk_remote name;
    CHECK_EQ(rdk_recv(conn, &name, sizeof name, PATIENCE), sizeof name);
    return name;
}

#endif
