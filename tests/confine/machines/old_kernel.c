/* Preloaded, it makes the kernel answer as Linux 5.15 does. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Landlock has its first version. */
long syscall(long number, ...) {
    long (*real)(long, ...) = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall"), word[6];
    va_list words;
    va_start(words, number);
    for (int at = 0; at < 6; at++) word[at] = va_arg(words, long);
    va_end(words);
    if (number == SYS_landlock_create_ruleset && (int)word[2] == 1) return 1;
    return real(number, word[0], word[1], word[2], word[3], word[4], word[5]);
}

/* Whoever waits for a notification goes on waiting when no process is left. */
int ioctl(int file, unsigned long request, ...) {
    int (*real)(int, unsigned long, ...) = (int (*)(int, unsigned long, ...))dlsym(RTLD_NEXT, "ioctl");
    va_list words;
    va_start(words, request);
    void *argument = va_arg(words, void *);
    va_end(words);
    struct pollfd listener = {file, POLLIN, 0};
    if (request == SECCOMP_IOCTL_NOTIF_RECV && poll(&listener, 1, -1) > 0 && !(listener.revents & POLLIN)) {
        for (;;) pause();
    }
    return real(file, request, argument);
}
