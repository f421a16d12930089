/* Making up work requests. Each is printed as it is made. */
#pragma once

#include "completions.h"

/* What is wrong with a send request. */
enum mistake {
    NO_MISTAKE,
    LOCAL_PLACE,
    REMOTE_PLACE,
    TOO_MANY_ENTRIES,
    TOO_MUCH_INLINE,
    WRONG_QKEY,
    MISTAKES,
};

struct request {
    struct ibv_send_wr wr;
    struct entry *entry;
};

/* A request with only its identity filled in. */
struct request bare_request(enum ibv_wr_opcode opcode);

/* An empty, signalled send with immediate data, which `from` can always deliver to its peer. */
struct request marker_request(const struct queue_pair *from, struct ibv_ah *ah);

/* A request that `from` can send to `to`, but for the mistake, if that applies to the opcode. */
struct request make_request(const struct queue_pair *from, const struct queue_pair *to, struct ibv_ah *ah,
                            enum mistake mistake);

/* A receive for a QP or its SRQ. Unless it may be wrong, it holds any message. */
struct entry *make_receive(struct queue_pair *qp, bool may_be_wrong, struct ibv_recv_wr *wr);
