/*
 * The two seats at a memif socket, kept in the file PATH.lock. A seat is a lock on one byte, so the
 * kernel frees it when its daemon dies. The file is also memory that the two share, where each says
 * what it is asleep for.
 */
#pragma once

#include "nic/driver.h"

#include <sys/un.h>

enum memif_wish {
    MEMIF_WISH_FRAMES = 1,
    MEMIF_WISH_ROOM = 2,
};

/* Starts zeroed. */
struct memif_seat {
    char lock_path[sizeof(struct sockaddr_un) + sizeof ".lock"];
    int file;
    struct memif_board *board; /* NULL until the seat is taken */
    bool serves;
};

/* Takes the server's seat if it is free, and clears a dead server's socket; or else the client's.
 */
int memif_seat_take(struct memif_seat *seat, const char *path, struct port_error error);

/* The last to leave removes the file. */
void memif_seat_leave(struct memif_seat *seat);

/* Says what to be woken for, or 0. Look at the rings once more after it, before sleeping. */
void memif_seat_wish(struct memif_seat *seat, unsigned wishes);

/* Call it after changing a ring. True, once, if the partner must be woken for that. */
bool memif_seat_grant(struct memif_seat *seat, enum memif_wish wish);
