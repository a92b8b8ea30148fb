// Makes file calls under a hail of signals whose handler does not ask for a restart.
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>

static void ignore(int signal) { (void)signal; }

static int fails_to_open(const char *path) {
  int opened = open(path, O_RDONLY);
  return opened < 0 || close(opened) != 0;
}

int main(void) {
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, NULL);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
  int failed = 0;
  for (int round = 0; round < 20000; round++) {
    struct stat found;
    failed += fails_to_open("probe.c") + (stat("probe.c", &found) != 0);
    if (round % 20 == 0) failed += fails_to_open("/dev/null");
  }
  // A call that really waits must still be cut short.
  mkfifo("pipe", 0600);
  int is_cut = open("pipe", O_RDONLY) < 0 && errno == EINTR;
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 0}}, NULL);
  printf("%d failed; a pipe's open was %s\n", failed, is_cut ? "interrupted" : "not interrupted");
}
