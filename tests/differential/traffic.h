/* Posting work, and seeing it through. After each step nothing is in flight and every CQ is empty. */
#pragma once

#include "requests.h"

/* Steps. */
void post_any_receives(void);
void exchange(void);
void post_in_wrong_state(void);
void send_to_nobody(void);
void send_without_receive(void);
void overfill_send_queue(void);

/* A QP in RTS that has a peer, and regions at both ends. It is newly connected if need be. May be NULL. */
struct queue_pair *provide_sender(enum ibv_qp_type type);

/* Posts receives until the QP has that many. False if it cannot. */
bool provide_receives(struct queue_pair *qp, int count);

/* Posts a list, with its last request signalled. Gives the number of requests that were taken. */
int post_requests(struct queue_pair *qp, struct request *requests, int count);

/* Waits for posted requests, and for all that follows from them at both ends, and reports. */
void see_through(struct queue_pair *qp, const struct request *requests, int count);
