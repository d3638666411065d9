/* One question to every member of the site, this one included. Control thread only. */
#pragma once

#include "controlplane/api/request.h"

enum {
    /* For how long a member may be silent: if an operator is looking on, and if work is at stake.
     */
    QUESTION_PATIENCE_MS = 1000,
    WORK_PATIENCE_MS = 5000,
};

struct answer {
    uint64_t member;
    char *name;
    json_t *result; /* NULL if there is none; `failure` then says why */
    char *failure;
    bool is_unanswered;
};

/* What has been gathered. It owns all of this. */
struct answers {
    struct request request; /* with the configuration of now */
    size_t count;
    struct answer *each; /* by name */
    const struct answer *own;
};

struct question {
    const char *method;
    /* Makes a member's parameters from those of the request. NULL passes them on as they are. */
    json_t *(*parameters_for)(const json_t *parameters, uint64_t member);
    unsigned patience_ms;
    /* Must end the request's call. It does not run if the client goes away first. */
    void (*answered)(const struct answers *answers);
};

/* For `parameters_for`. */
json_t *only_the_name(const json_t *parameters, uint64_t member);

/* Refuses the request if this member has not joined. */
void gather(const struct request *request, const struct question *question);

/* Why no other member can be asked now, to be g_free()d; or NULL. */
char *site_trouble(const struct api *api);
/* False ends the call. */
bool site_require_joined(const struct request *request);

/* Names the first member that gave no result, and why. NULL if all did; else to be g_free()d. */
char *answers_failure(const struct answers *answers);
