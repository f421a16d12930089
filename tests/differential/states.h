/* Moving queue pairs between states. */
#pragma once

#include "world.h"

/* Acknowledgement timeouts. The patient one, 69 s, never passes on a path that works. */
enum patience { IMPATIENT = 8, PATIENT = 24 };

/* Step: one `ibv_modify_qp`, right or wrong, and a query of what it did. */
void modify_any_qp(void);

/* Connects two idle QPs, and gives one of them, or NULL if none are idle. */
struct queue_pair *connect_pair(enum ibv_qp_type type, enum patience patience);

/* Moves a QP to RESET or ERR. */
void force_state(struct queue_pair *qp, enum ibv_qp_state state);

void unpair(struct queue_pair *qp);

struct ibv_qp_attr query(const struct queue_pair *qp);
