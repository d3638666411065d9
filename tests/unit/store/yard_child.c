/* Children that run a test's body: unprivileged, on a lesser kernel, or one system call at a time.
 */
#include "tests/unit/store/yard.h"

#include <grp.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

static pid_t start_child(void)
{
    pid_t child = fork();
    assert_return_code(child, errno);
    if (child == 0) {
        /* Else a failed assertion would go on to the next test, in the child. */
        setenv("CMOCKA_TEST_ABORT", "1", true);
        yard.store = NULL;
    }
    return child;
}

static void expect_success(pid_t child)
{
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static void run_in_child(void (*body)(void), bool as_user)
{
    pid_t child = start_child();
    if (child > 0) {
        expect_success(child);
        return;
    }
    if (as_user) {
        assert_return_code(setgroups(0, NULL), errno);
        assert_return_code(setgid(YARD_USER), errno);
        assert_return_code(setuid(YARD_USER), errno);
    }
    yard_reopen(true, false);
    body();
    _exit(0);
}

void yard_in_child(void (*body)(void))
{
    run_in_child(body, false);
}

void yard_as_user(void (*body)(void))
{
    if (geteuid() == 0)
        yard_shell("chown -hR %d:%d %s", YARD_USER, YARD_USER, yard.root);
    run_in_child(body, geteuid() == 0);
}

/* Fails a system call: always if `bits` is 0, else when that argument has one of them. */
static void refuse(unsigned call, unsigned argument, unsigned bits, unsigned error)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args) + 8 * argument),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, bits, 0, bits ? 1 : 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {G_N_ELEMENTS(filter), filter};
    assert_return_code(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), errno);
    assert_return_code(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), errno);
}

void yard_lack(unsigned features)
{
    if (features & (LACKS_UNNAMED_FILES | LACKS_HARD_LINKS))
        refuse(SYS_openat, 2, O_TMPFILE & ~O_DIRECTORY, EOPNOTSUPP);
    if (features & LACKS_RENAME_FLAGS)
        refuse(SYS_renameat2, 4, ~0U, EINVAL);
    if (features & LACKS_HARD_LINKS)
        refuse(SYS_linkat, 0, 0, EPERM);
    if (features & LACKS_RINGS)
        refuse(SYS_io_uring_setup, 0, 0, ENOSYS);
    const unsigned xattr_calls[] = {SYS_setxattr,    SYS_fsetxattr,   SYS_getxattr,
                                    SYS_fgetxattr,   SYS_listxattr,   SYS_flistxattr,
                                    SYS_removexattr, SYS_fremovexattr};
    for (size_t i = 0; (features & LACKS_XATTRS) && i < G_N_ELEMENTS(xattr_calls); i++)
        refuse(xattr_calls[i], 0, 0, EOPNOTSUPP);
}

pid_t yard_run_until(void (*body)(void), unsigned lacking, unsigned calls)
{
    pid_t child = start_child();
    if (child == 0) {
        yard_reopen(true, false);
        yard_lack(lacking);
        assert_return_code(ptrace(PTRACE_TRACEME, 0, NULL, NULL), errno);
        raise(SIGSTOP);
        body();
        _exit(0);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_return_code(ptrace(PTRACE_SETOPTIONS, child, NULL, PTRACE_O_EXITKILL), errno);
    /* It stops on the way into each call, and on the way out. */
    for (unsigned stops = 0; stops < 2 * calls; stops++) {
        assert_return_code(ptrace(PTRACE_SYSCALL, child, NULL, NULL), errno);
        assert_int_equal(waitpid(child, &status, 0), child);
        if (!WIFSTOPPED(status)) {
            assert_int_equal(status, 0);
            return 0;
        }
        assert_int_equal(WSTOPSIG(status), SIGTRAP);
    }
    return child;
}

void yard_resume(pid_t child)
{
    assert_return_code(ptrace(PTRACE_DETACH, child, NULL, NULL), errno);
    expect_success(child);
}

void yard_kill(pid_t child)
{
    assert_return_code(kill(child, SIGKILL), errno);
    assert_int_equal(waitpid(child, NULL, 0), child);
}
