/* Holds what the copies say and what their disks contain against the history. */
#pragma once

#include "tests/sim/volume/history.h"
#include "tests/sim/volume/site.h"

/* What an answer will assert: that copies hold a write, or durably all that was answered before. */
struct claim {
    struct site *site;
    struct reign *reign;
    struct write *write;
    uint64_t moment;
    unsigned min_copies; /* the least since then */
    unsigned in_sync;    /* a bit for each sync replica that has been so ever since */
    unsigned holders;
};

struct claim claim_begin(struct site *site, struct write *write);
/* After each event at its site. */
void claim_follow(struct claim *claim);
/* Whether it holds there, or has at some time. */
bool claim_holds_at(struct claim *claim, const struct site *site);
void judge_answered(struct claim *claim);
void judge_copies(struct claim *claim);

/* Once the first primary's image has its content. */
void judge_begin(void);
struct reign *judge_reign(const struct site *site);

void judge_opened(struct site *site);
/* After each event at a site. */
void judge_look(struct site *site);
/* Its mirror writes to its image. */
void judge_touch(struct site *site);
void judge_closed(struct site *site);

/* When the order is given, and again when it has drained. */
void judge_demoting(struct site *site, bool discard);
/* When it has succeeded. */
void judge_promoted(struct site *site, bool force);
/* A primary's image, while it is closed, becomes the volume's new content. */
void judge_altering_primary(struct site *site);
/* A former primary may then be blocked, since nothing shows that its flushes were kept. */
void judge_forgetting_epochs(void);
/* Whether there has been a promotion that may lose writes. */
bool judge_has_seen_force(void);
