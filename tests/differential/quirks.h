/* Where Soft-RoCE departs from the InfiniBand rules. docs/differences.md gives the reason for each.
 *
 * Results are corrected on Soft-RoCE alone, so the embedded device is held to the right ones. */
#pragma once

#include "completions.h"

int corrected_dereg_result(int result);

/* The completions of one step. */
void correct_completions(struct entry **entries, size_t count);

/* After receives were posted to a QP in ERR. */
void prompt_flush(struct queue_pair *qp);

/* After a QP has entered SQD. */
void prompt_drain(struct queue_pair *qp);

enum ibv_qp_state corrected_failure_state(const struct queue_pair *qp, bool as_sender);

/* After a QP below RTS has refused sends. */
void discard_refused_sends(struct queue_pair *qp);
