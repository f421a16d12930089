#include "transcript.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool called(int result, const char *format, ...) {
    va_list details;
    va_start(details, format);
    vprintf(format, details);
    va_end(details);
    const char *name = result ? strerrorname_np(result) : "OK";
    printf(" -> %s\n", name ? name : "NO_ERRNO");
    return result == 0;
}

int result_of(const void *object) {
    return object ? 0 : errno ? errno : -1;
}

void give_up(const char *why) {
    printf("gave up: %s\n", why);
    exit(EXIT_FAILURE);
}

#define NAME(prefix, name) [prefix##name] = #name
#define LOOK_UP(names, value) ((size_t)(value) < COUNT(names) && names[value] ? names[value] : "OTHER")

const char *type_name(enum ibv_qp_type type) {
    static const char *const names[] = {NAME(IBV_QPT_, RC), NAME(IBV_QPT_, UC), NAME(IBV_QPT_, UD)};
    return LOOK_UP(names, type);
}

const char *state_name(enum ibv_qp_state state) {
    static const char *const names[] = {
        NAME(IBV_QPS_, RESET), NAME(IBV_QPS_, INIT), NAME(IBV_QPS_, RTR), NAME(IBV_QPS_, RTS),
        NAME(IBV_QPS_, SQD),   NAME(IBV_QPS_, SQE),  NAME(IBV_QPS_, ERR),
    };
    return LOOK_UP(names, state);
}

const char *opcode_name(enum ibv_wr_opcode opcode) {
    static const char *const names[] = {
        NAME(IBV_WR_, SEND),
        NAME(IBV_WR_, SEND_WITH_IMM),
        NAME(IBV_WR_, SEND_WITH_INV),
        NAME(IBV_WR_, RDMA_WRITE),
        NAME(IBV_WR_, RDMA_WRITE_WITH_IMM),
        NAME(IBV_WR_, RDMA_READ),
        NAME(IBV_WR_, ATOMIC_CMP_AND_SWP),
        NAME(IBV_WR_, ATOMIC_FETCH_AND_ADD),
        NAME(IBV_WR_, BIND_MW),
        NAME(IBV_WR_, LOCAL_INV),
    };
    return LOOK_UP(names, opcode);
}

const char *status_name(enum ibv_wc_status status) {
    static const char *const names[] = {
        NAME(IBV_WC_, SUCCESS),        NAME(IBV_WC_, LOC_LEN_ERR),     NAME(IBV_WC_, LOC_QP_OP_ERR),
        NAME(IBV_WC_, LOC_PROT_ERR),   NAME(IBV_WC_, WR_FLUSH_ERR),    NAME(IBV_WC_, MW_BIND_ERR),
        NAME(IBV_WC_, LOC_ACCESS_ERR), NAME(IBV_WC_, REM_INV_REQ_ERR), NAME(IBV_WC_, REM_ACCESS_ERR),
        NAME(IBV_WC_, REM_OP_ERR),     NAME(IBV_WC_, RETRY_EXC_ERR),   NAME(IBV_WC_, RNR_RETRY_EXC_ERR),
    };
    return LOOK_UP(names, status);
}
