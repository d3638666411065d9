/* The client of each copy that is served. It checks every answer against the history. */
#pragma once

#include "tests/sim/volume/site.h"

void clients_begin(void);
/* Each makes so many more requests, as soon as it is served. */
void clients_work(unsigned requests);
/* They write nothing in this block; DISK_NONE for none. */
void clients_spare(uint64_t block);

/* Offsets and lengths count cells. */
void client_submit(struct site *site, enum volume_action action, size_t first, size_t cells);
unsigned client_pending(const struct site *site);

/* After each event at a site. */
void client_look(struct site *site);
void client_forget(struct site *site);
