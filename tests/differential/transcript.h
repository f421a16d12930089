/* The transcript. Each line is `KIND details -> OUTCOME details`, and `compare` counts KIND with OUTCOME. */
#pragma once

#include "world.h"

/* Prints a call with its result, which is 0 or an errno value. True if it succeeded. */
bool called(int result, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* The result of a call that gives an object or sets errno. */
int result_of(const void *object);

/* Ends the program, for a sequence that cannot go on. */
_Noreturn void give_up(const char *why);

const char *type_name(enum ibv_qp_type type);
const char *state_name(enum ibv_qp_state state);
const char *opcode_name(enum ibv_wr_opcode opcode);
const char *status_name(enum ibv_wc_status status);
