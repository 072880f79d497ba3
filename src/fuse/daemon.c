#include "fuse/daemon.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/log.h"

static _Noreturn void exit_when_ready(pid_t child, int fd)
{
    char byte;
    int status = 0;
    if (read(fd, &byte, 1) == 1)
        _exit(0);
    if (waitpid(child, &status, 0) != child || !WIFEXITED(status))
        log_error("the daemon was killed while it started");
    _exit(2);
}

bool daemon_fork(int *ready_fd, struct error *err)
{
    int ends[2];
    const pid_t child = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    if (child < 0)
        return fail_errno(err, "cannot start the daemon");
    close(ends[child > 0]);
    if (child > 0)
        exit_when_ready(child, ends[0]);
    *ready_fd = ends[1];
    return true;
}

void daemon_ready(int ready_fd)
{
    log_to_syslog();
    setsid();
    const int null = open("/dev/null", O_RDWR);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(null, fd);
    if (null > STDERR_FILENO)
        close(null);
    if (chdir("/") != 0 || write(ready_fd, "", 1) != 1)
        log_warning("the daemon could not leave its folder or tell the mount command that it runs");
    close(ready_fd);
}
