/* Lines from copies that claim to be the primary, until they are followed or turned away. */
#pragma once

#include "controlplane/volume/mirror.h"

enum {
    CALLERS_MAX = 8
};

struct caller {
    struct line *line;
    struct chunk *greeting;
    bool is_answered; /* it was told of a newer epoch, and will hang up */
    int64_t since;
};

struct callers {
    unsigned count;
    struct caller list[CALLERS_MAX];
};

/* Takes over the reference. Ignores a line that is not a caller's, like the next. */
void callers_receive(struct mirror *mirror, struct line *line, struct chunk *message);
void callers_forget(struct mirror *mirror, const struct line *line);
void callers_advance(struct mirror *mirror);
void callers_dismiss_all(struct mirror *mirror, enum line_end end, const char *reason);
void callers_destroy(struct callers *callers);
