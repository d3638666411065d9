#include "controlplane/store/store.h"

#include "controlplane/base/error.h"
#include "controlplane/base/text.h"
#include "controlplane/store/dir/dir.h"

#include <errno.h>

bool store_identify(const char *location, bool accepting, char **canonical, char **identity,
                    GError **error)
{
    if (location[0] == '/')
        return dir_identify(location, accepting, canonical, identity, error);
    g_autofree char *shown = text_escape(location);
    return error_set(error, "'%s' is not a store's location: give a directory's absolute path",
                     shown);
}

struct store *store_open(const struct store_options *options)
{
    return dir_open(options);
}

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
        {ENOMEDIUM, "the store's root is missing, or is not the directory that was added"},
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
    };
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        if (texts[i].error == ABS(error))
            return texts[i].text;
    }
    return g_strerror(ABS(error));
}
