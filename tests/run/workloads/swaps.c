// Names a path whose last letter another thread keeps changing, and prints how often the kernel
// took the second spelling: to read, to delete, to make a folder and to run.
#include <fcntl.h>
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static char file[] = "file-a", gone[] = "gone-a", made[] = "made-a", program[] = "./prog-a";

static void *swap(void *unused) {
  for (char letter = 'a';; letter ^= 'a' ^ 'b') {
    *(volatile char *)&file[5] = *(volatile char *)&gone[5] = letter;
    *(volatile char *)&made[5] = *(volatile char *)&program[7] = letter;
  }
  return unused;
}

int main(void) {
  if (system("echo a > file-a; echo b > file-b; cp /bin/true prog-a; cp /bin/false prog-b")) return 1;
  pthread_t thread;
  pthread_create(&thread, NULL, swap, NULL);
  int reads = 0, deletions = 0, folders = 0, runs = 0;
  for (int round = 0; round < 300; round++) {
    char letter = 0;
    int opened = open(file, O_RDONLY);
    reads += read(opened, &letter, 1) == 1 && letter == 'b';
    close(opened);

    close(creat("gone-a", 0600));
    close(creat("gone-b", 0600));
    unlink(gone);
    deletions += access("gone-b", F_OK) != 0;

    mkdir(made, 0700);
    rmdir("made-a");
    folders += rmdir("made-b") == 0;

    pid_t child;
    int status;
    if (posix_spawn(&child, program, NULL, NULL, (char *[]){"program", NULL}, NULL)) return 1;
    waitpid(child, &status, 0);
    runs += status != 0;
  }
  printf("%d %d %d %d\n", reads, deletions, folders, runs);
}
