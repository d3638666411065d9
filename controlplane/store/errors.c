#include "controlplane/store/errors.h"

#include <errno.h>
#include <glib.h>

const char *store_strerror(int error)
{
    static const struct {
        int error;
        const char *text;
    } texts[] = {
        {E2BIG, "its xattrs are larger than 128 KiB in all"},
        {EACCES, "permission denied"},
        {EAGAIN, "another program is using it"},
        {EBADMSG, "the sender's description of it is malformed"},
        {ECANCELED, "it was interrupted"},
        {EDQUOT, "the disk quota is used up"},
        {EFBIG, "the file is too large for the file system"},
        {EINVAL, "the name is not allowed in a store"},
        {EIO, "the disk reported an I/O error"},
        {ELOOP, "its path leads through a symbolic link"},
        {EMFILE, "the daemon has too many open files"},
        {ENAMETOOLONG, "the name is too long"},
        {ENODATA, "part of its content did not arrive"},
        {ENOENT, "it does not exist"},
        {ENOMEDIUM, "the store's root is missing, or is not the one that was added"},
        {ENOSPC, "the disk is full"},
        {ENOSYS, "the kernel is too old: Linux 5.8 or later is needed"},
        {ENOTDIR, "its path leads through something that is not a directory"},
        {ENOTEMPTY, "the directory is not empty"},
        {EPERM, "the operation is not permitted"},
        {EPROTONOSUPPORT, "the history was written by a newer version of Spate"},
        {EROFS, "the file system is read-only"},
        {ESTALE, "it changed while it was being copied"},
        {EUCLEAN, "the history's journal is damaged: remove .spate/journal to begin a new one"},
        {EXDEV, "it is on another file system, mounted inside the replica"},
        {STORE_EUNREACHABLE, "the server cannot be reached, or rejects the credentials"},
        {STORE_ESERVER, "the server keeps failing"},
        {STORE_EARCHIVED, "the object is archived: restore it first"},
        {STORE_ENAME, "the bucket cannot hold that name"},
        {STORE_ETAKEN, "another object of the source has the same name in a directory"},
        {STORE_EFULL, "the bucket's quota is used up, or its server is full"},
        {STORE_ETOOLARGE, "it is too large for the bucket"},
        {STORE_EMETADATA, "the bucket cannot hold its metadata or tags"},
        {STORE_EMISMATCH, "the server's ETag is not the MD5 of what was sent"},
        {STORE_EPARTSIZE,
         "its parts need a larger --memory at the target, whose log has the figure"},
        {STORE_EREFUSED, "the server refuses the request"},
        {STORE_ELEASE, "the member's lease on it has ended"},
        {STORE_EORDER, "the server lists keys out of order, so only a single daemon can scan it"},
        {STORE_EFUTURE, "its version is over 100 years ahead: check the clocks of both sites"},
        {STORE_EHOME, "the target's home is nearly full: make room there"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        if (texts[i].error == ABS(error))
            return texts[i].text;
    }
    return g_strerror(ABS(error));
}
