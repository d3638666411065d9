#pragma once

#include <stdbool.h>

/* Is this a job's work, beside which other threads would go on? */
bool threads_in_job(void);
/* Within a job: lets the rest of the world go on for a while, as if the worker were slow. */
void threads_yield(void);
/* The running job stands still until `meanwhile` returns, which may run the world. */
void threads_hold(void (*meanwhile)(void));
