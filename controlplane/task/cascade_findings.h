/* What a wait has found out, about this site and those beyond it, and how that is sent. */
#pragma once

#include "controlplane/task/target.h"

enum {
    FINDINGS_TEXT_MAX = 2000 /* bytes of each text that are passed on */
};

/* The texts are printable. They say what failed or, while the wait goes on, what lags. */
struct findings {
    GString *here;
    GString *beyond; /* names its sites */
    uint64_t relays; /* stores that waited for tasks of their own */
    bool moved;      /* one of them was sent more after its wait had begun */
    bool broken;     /* a stream was lost, and with it waits that others may have relied on */
};

void findings_init(struct findings *findings);
void findings_clear(struct findings *findings);

void findings_note(struct findings *findings, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Says how a target is doing. */
void findings_note_lag(struct findings *findings, const struct target *target);
/* Adds those of a store at `peer`, which is NULL for this site. */
void findings_merge(struct findings *findings, const struct findings *others, const char *peer);
bool findings_are_blank(const struct findings *findings);
/* Both texts as one line, or NULL if there is nothing to say. The caller g_free()s it. */
char *findings_describe(const struct findings *findings);

/* The master sends one request, for a round. Reports come back, of which the last is final. */
void findings_request(struct exchange *exchange, uint64_t round);
bool findings_read_request(struct message *message, uint64_t *round);
void findings_report(struct exchange *exchange, const struct findings *findings, bool final);
/* Replaces what `findings` held. */
bool findings_read_report(struct message *message, struct findings *findings, bool *final);
/* An exchange's handler: no note belongs on such a stream. */
bool findings_reject_note(struct exchange *exchange, const struct note *note);
