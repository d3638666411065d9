/*
 * The primary's side of a recovery or a verify: one pass over the candidates of both copies, in
 * ascending order, which decides for each block how little has to be read and sent.
 */
#pragma once

#include "controlplane/volume/mirror/spans.h"
#include "controlplane/volume/mirror/targets.h"

enum survey_purpose {
    SURVEY_RECOVER,
    SURVEY_VERIFY,
    SURVEY_MEND, /* a verify that repairs */
};

struct survey {
    struct mirror *mirror;
    struct mirror_target *target;
    enum survey_purpose purpose;
    uint64_t size;
    uint64_t began_after; /* the replica is sent every later write */
    struct block_finder own;
    uint64_t cursor;

    GArray *listed; /* the replica's candidates */
    unsigned listed_taken;
    uint64_t listed_to;
    bool is_listing;

    struct spans spans;
    unsigned mends; /* that are being written */
    uint64_t reported_bytes;
    int64_t reported_at;
};

struct survey *survey_new(struct mirror_target *target, enum survey_purpose purpose,
                          struct block_finder candidates);
/* Accepts NULL. No step of its target may be left in the queue. */
void survey_free(struct survey *survey);
void survey_advance(struct survey *survey);
/* It takes up no more candidates. */
void survey_cut_short(struct survey *survey);
/* Every repair has been sent. */
bool survey_is_done(const struct survey *survey);
bool survey_awaits_answer(const struct survey *survey);
/* The block before which all is done. */
uint64_t survey_done_to(const struct survey *survey);
bool survey_hear_candidates(struct survey *survey, struct note *note);
void survey_count_checked(struct survey *survey, uint64_t block, unsigned blocks);
