/* Holds a client's writes to the term of a cluster member's leases. Any thread. */
#pragma once

#include "controlplane/store/s3/client.h"

/* All zeros holds nothing back. */
struct write_term {
    const struct lease_term *term;
    char *own_folder; /* what is written beneath it is no user's to see */
    GMutex lock;
    GHashTable *unanswered; /* names of objects */
};

void write_term_init(struct write_term *term, const struct lease_term *lease_term,
                     const char *own_folder);
void write_term_clear(struct write_term *term);

/* May nothing more of the request be sent? */
bool write_term_forbids(const struct write_term *term, const struct s3_request *request);
/* All of an attempt was sent, and no answer came. So the server may yet carry it out. */
void write_term_note_unanswered(struct write_term *term, const struct s3_request *request);
/* Has that happened to a write of this object since the last call? */
bool write_term_take_unanswered(struct write_term *term, const char *object);
