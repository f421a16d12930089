/* Creating and destroying objects. */
#pragma once

#include "world.h"

/* Steps. Each picks a slot, and creates an object there or destroys the one that it holds. */
void toggle_pd(void);
void toggle_cq(void);
void toggle_region(void);
void toggle_window(void);
void toggle_srq(void);
void toggle_ah(void);
void toggle_qp(void);

/* Steps that change an object. */
void resize_cq(void);
void modify_srq(void);

/* These find what a step needs, or create it if a slot is free. */
bool provide_region(struct ibv_pd *pd);
struct ibv_ah *provide_ah(struct ibv_pd *pd);
struct queue_pair *provide_qp(enum ibv_qp_type type, const struct queue_pair *other_than);

/* The port's own address, or one that RoCE refuses. */
struct ibv_ah_attr pick_address(bool wrong);

void create_first_objects(void);
void destroy_all_objects(void);
