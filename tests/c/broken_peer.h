// A peer that speaks the framed wire by hand, as docs/wire-format.md has it, over a plain connection.
#ifndef BROKEN_PEER_H
#define BROKEN_PEER_H

#include "harness.h"

#include <endian.h>

enum { MESSAGE = 1, MORE, BATCH, CREDIT, HELLO, CLOSE };
enum { FRAME_HEADER = 8, FRAME_ROOM = 4096 };

static inline uint64_t frame_header(unsigned kind, unsigned credits, uint64_t value) {
    return htole64(kind | credits << 4 | value << 20);
}

static inline int send_frame(rdk_conn *raw, uint64_t header, const void *payload, size_t len) {
    uint8_t frame[FRAME_ROOM];
    memcpy(frame, &header, FRAME_HEADER);
    memcpy(frame + FRAME_HEADER, payload, len);
    return rdk_send(raw, frame, FRAME_HEADER + len, PATIENCE);
}

// Connects by hand. The server gets a framed connection, and the client a plain one that has swapped hellos.
static inline rdk_conn *join_raw(side *self) {
    rdk_options options = self->options;
    options.plain = !self->is_server;
    rdk_qp *qp;
    rdk_conn *conn;
    rdk_endpoint own, theirs;
    CHECK_OK(rdk_qp_create(&options, &qp));
    CHECK_OK(rdk_qp_address(qp, &own));
    tell(self, &own, sizeof own);
    hear(self, &theirs, sizeof theirs);
    for (rdk_state state = RDK_QP_INIT; state <= RDK_QP_RTS; state++)
        CHECK_OK(rdk_qp_transition(qp, state, &theirs));
    meet(self);
    CHECK_OK(rdk_qp_connect(qp, &theirs, &conn));
    if (!self->is_server) {
        // A window of 32, frames of 2 KiB, and messages of 1 MiB.
        static const char greeting[24] = "\x89RDK\1\0\0\0\x20\0\0\0\0\x08\0\0\0\0\x10\0\0\0\0";
        uint8_t hello[FRAME_ROOM];
        CHECK_EQ(rdk_recv(conn, hello, sizeof hello, PATIENCE), FRAME_HEADER + sizeof greeting);
        CHECK_EQ(memcmp(hello + FRAME_HEADER, greeting, 8), 0);
        CHECK_OK(send_frame(conn, frame_header(HELLO, 0, 0), greeting, sizeof greeting));
    }
    meet(self);
    return conn;
}

#endif
