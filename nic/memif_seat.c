#include "nic/memif_seat.h"

#include <errno.h>
#include <fcntl.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* The bytes that are locked. The door is held while arriving and leaving. */
enum {
    SERVER_BYTE,
    CLIENT_BYTE,
    DOOR_BYTE
};

#define BOARD_FORMAT "spate memif 1\n"

struct memif_board {
    char format[sizeof BOARD_FORMAT];
    struct {
        alignas(64) atomic_uint wishes;
    } seats[2];
};

static bool lock_byte(int file, int command, short type, off_t byte)
{
    struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
    int result;
    do
        result = fcntl(file, command, &lock);
    while (result < 0 && errno == EINTR);
    return result == 0;
}

/* Returns the file with its door held. One that its last user has just removed is made anew. */
static int open_lock_file(const char *path, struct port_error error)
{
    for (;;) {
        int file = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
        if (file < 0)
            return port_fail(error, errno, "cannot open %s: %s", path, strerror(errno));
        struct stat status;
        if (fstat(file, &status) < 0 || !S_ISREG(status.st_mode) || status.st_uid != geteuid() ||
            (status.st_mode & (S_IRWXG | S_IRWXO))) {
            close(file);
            return port_fail(error, EACCES,
                             "%s is not a private file of this user: run both daemons as one "
                             "user, or choose another path",
                             path);
        }
        if (!lock_byte(file, F_OFD_SETLKW, F_WRLCK, DOOR_BYTE) || fstat(file, &status) < 0) {
            int number = errno;
            close(file);
            return port_fail(error, number, "cannot lock %s: %s", path, strerror(number));
        }
        if (status.st_nlink > 0)
            return file;
        close(file);
    }
}

static int map_board(struct memif_seat *seat, struct port_error error)
{
    static const struct memif_board blank = {.format = BOARD_FORMAT};
    struct memif_board found;
    ssize_t length = pread(seat->file, &found, sizeof found, 0);
    if (length == 0) {
        if (pwrite(seat->file, &blank, sizeof blank, 0) != sizeof blank)
            return port_fail(error, EIO, "cannot write %s: %s", seat->lock_path, strerror(errno));
    } else if (length != sizeof found ||
               memcmp(found.format, blank.format, sizeof blank.format) != 0) {
        return port_fail(error, EPROTO,
                         "%s belongs to another program or another version of Spate: choose "
                         "another path",
                         seat->lock_path);
    }
    void *board = mmap(NULL, sizeof blank, PROT_READ | PROT_WRITE, MAP_SHARED, seat->file, 0);
    if (board == MAP_FAILED)
        return port_fail(error, errno, "cannot map %s: %s", seat->lock_path, strerror(errno));
    seat->board = board;
    return 0;
}

static bool is_dead_socket(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    int probe = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (probe < 0)
        return false;
    bool refused =
        connect(probe, (struct sockaddr *)&address, sizeof address) < 0 && errno == ECONNREFUSED;
    close(probe);
    return refused;
}

static int clear_socket(const char *path, struct port_error error)
{
    struct stat status;
    if (lstat(path, &status) < 0)
        return 0;
    if (!S_ISSOCK(status.st_mode) || !is_dead_socket(path))
        return port_fail(error, EEXIST, "%s exists and is not Spate's: choose another path", path);
    if (unlink(path) < 0)
        return port_fail(error, errno, "cannot remove %s: %s", path, strerror(errno));
    return 0;
}

int memif_seat_take(struct memif_seat *seat, const char *path, struct port_error error)
{
    snprintf(seat->lock_path, sizeof seat->lock_path, "%s.lock", path);
    seat->file = open_lock_file(seat->lock_path, error);
    if (seat->file < 0)
        return seat->file;
    seat->serves = lock_byte(seat->file, F_OFD_SETLK, F_WRLCK, SERVER_BYTE);
    bool seated = seat->serves || lock_byte(seat->file, F_OFD_SETLK, F_WRLCK, CLIENT_BYTE);
    int result = seated ? map_board(seat, error)
                        : port_fail(error, EBUSY,
                                    "two daemons already use %s, and memif joins only two: choose "
                                    "another path",
                                    path);
    if (result < 0) {
        close(seat->file);
        return result;
    }
    lock_byte(seat->file, F_OFD_SETLK, F_UNLCK, DOOR_BYTE);
    return seat->serves ? clear_socket(path, error) : 0;
}

void memif_seat_leave(struct memif_seat *seat)
{
    if (!seat->board)
        return;
    munmap(seat->board, sizeof *seat->board);
    if (lock_byte(seat->file, F_OFD_SETLKW, F_WRLCK, DOOR_BYTE) &&
        lock_byte(seat->file, F_OFD_SETLK, F_WRLCK, seat->serves ? CLIENT_BYTE : SERVER_BYTE))
        unlink(seat->lock_path);
    close(seat->file);
}

/* The two fences pair up: either the sleeper sees the ring change, or its partner sees the wish. */
void memif_seat_wish(struct memif_seat *seat, unsigned wishes)
{
    atomic_store_explicit(&seat->board->seats[seat->serves].wishes, wishes, memory_order_relaxed);
    atomic_thread_fence(memory_order_seq_cst);
}

bool memif_seat_grant(struct memif_seat *seat, enum memif_wish wish)
{
    atomic_uint *wishes = &seat->board->seats[!seat->serves].wishes;
    atomic_thread_fence(memory_order_seq_cst);
    return (atomic_load_explicit(wishes, memory_order_relaxed) & wish) &&
           atomic_exchange(wishes, 0) != 0;
}
