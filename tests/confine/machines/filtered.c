/* Runs a command under the seccomp filter of another machine: `filtered docker|wsl COMMAND...` */
#define _GNU_SOURCE
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stddef.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define SKIP_UNLESS(test, value, count) BPF_JUMP(BPF_JMP | test | BPF_K, value, 0, count)
#define FINISH(verdict) BPF_STMT(BPF_RET | BPF_K, verdict)
#define REFUSE(number) SKIP_UNLESS(BPF_JEQ, number, 1), FINISH(SECCOMP_RET_ERRNO | EPERM)

int main(int count, char **words) {
    struct sock_filter docker[] = {
        LOAD(nr),
        REFUSE(SYS_pidfd_getfd),
        REFUSE(SYS_unshare),
        REFUSE(SYS_setns),
        SKIP_UNLESS(BPF_JEQ, SYS_clone, 3),
        LOAD(args[0]),
        SKIP_UNLESS(BPF_JSET, CLONE_NEWUSER, 1),
        FINISH(SECCOMP_RET_ERRNO | EPERM),
        FINISH(SECCOMP_RET_ALLOW),
    };
    struct sock_filter allowing[] = {FINISH(SECCOMP_RET_ALLOW)};
    int is_wsl = count > 2 && strcmp(words[1], "wsl") == 0, status = 0;
    struct sock_fprog program = {sizeof docker / sizeof *docker, docker};
    if (is_wsl) program = (struct sock_fprog){1, allowing};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    int flags = is_wsl ? SECCOMP_FILTER_FLAG_NEW_LISTENER : 0;
    if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program) < 0) return 125;
    /* The listener counts only while somebody has it open. */
    if (is_wsl && fork() > 0) return wait(&status) < 0 ? 125 : WEXITSTATUS(status);
    execvp(words[2], words + 2);
    return 127;
}
