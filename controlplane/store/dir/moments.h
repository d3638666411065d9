/*
 * The moments at which a replica's tree is kept, in seconds since 1970.
 *
 * `.spate/journal/moments` is "spate journal 1", the version of the whole journal, and then a line
 * "FIRST EVERY" for each spacing that has been in force. Without that file there are none.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

GArray *moments_new(void);

/* From the journal's directory. -EPROTONOSUPPORT for a newer version, -EUCLEAN for damage. */
int moments_read(int directory, GArray *moments);

/* Both are durable. */
int moments_write(int directory, const GArray *moments);
int moments_erase(int directory);

/* The last one up to `time`, and the very first; 0 if there is none. */
uint64_t moments_last(const GArray *moments, uint64_t time);
uint64_t moments_first(const GArray *moments);

/* These two return whether anything changed. The spacing holds from its next multiple after `now`.
 */
bool moments_set_spacing(GArray *moments, uint64_t every, uint64_t now);
bool moments_forget_before(GArray *moments, uint64_t moment);

static inline uint64_t moments_now(void)
{
    return g_get_real_time() / G_USEC_PER_SEC;
}

/* Where the kept time begins, for a history of this length: no moment before it is kept. */
uint64_t moments_horizon(const GArray *moments, uint64_t keep_seconds);
