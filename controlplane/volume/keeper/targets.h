/* The targets of a volume's tasks, and keeping a line to each. */
#pragma once

#include "controlplane/volume/keeper/state.h"

struct volume_target {
    struct keeper *keeper;
    char *name;
    char *peer;        /* NULL for this site */
    const char *store; /* within `name` */
    char *task;
    uint64_t task_id;
    bool async;
    bool paused;

    struct mirror_target *mirrored; /* NULL while the keeper has no mirror */
    struct line *line;              /* or NULL */
    struct retry_time reconnection;
    int64_t connected_at;
    char *reason; /* why its last line ended, until another has proved itself */
    bool refused;
    uint64_t losses; /* of lines */
    uint64_t sent_bytes;
};

/* `config` holds only this store's tasks. */
void volume_targets_configure(struct keeper *keeper, const struct config *config);
/* A mirror has been opened, or is about to be freed. */
void volume_targets_attach(struct keeper *keeper);
void volume_targets_detach(struct keeper *keeper);
/* Opens the lines that are due. */
void volume_targets_advance(struct keeper *keeper);
void volume_targets_link_up(struct keeper *keeper, const char *peer);

/* NULL if that task no longer has that target. */
struct volume_target *volume_target_find(const struct keeper *keeper, uint64_t task_id,
                                         const char *name);
/* TARGET_OUT unless it has a line. */
enum mirror_target_state volume_target_state(const struct volume_target *target);
void volume_target_connect_soon(struct volume_target *target);
/* `reason` is printable, or NULL if there is nothing to add. */
void volume_target_lost(struct volume_target *target, enum line_end end, const char *reason);
/* Why nothing is sent to it until the operator acts at this site, to be g_free()d; or NULL. */
char *volume_target_obstacle(const struct volume_target *target);
void volume_target_free(void *data);
