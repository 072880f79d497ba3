/* libfuse's own loop starts threads on demand, up to a limit that differs from version to version. */
#include "fuse/loop.h"

#include <errno.h>
#include <linux/fuse.h>
#include <signal.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/pool.h"
#include "fuse/solo.h"

struct server {
    pthread_t thread, main_thread;
    struct fuse_session *session;
    struct fuse_buf request;
};

void hold_stop_signals(void)
{
    const sigset_t signals = stop_signals();
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    signal(SIGPIPE, SIG_IGN);
}

/* False once the kernel has ended the session. A thread can be cancelled only while it waits for a request.
 */
static bool serve_one(struct server *server)
{
    pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, NULL);
    const int length = fuse_session_receive_buf(server->session, &server->request);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    if (length > 0) {
        solo_note((pid_t)((const struct fuse_in_header *)server->request.mem)->pid);
        fuse_session_process_buf(server->session, &server->request);
    }
    return length > 0 || length == -EINTR;
}

static void *serve(void *context)
{
    struct server *server = context;
    while (serve_one(server))
        solo_wait(fuse_session_fd(server->session));
    pthread_kill(server->main_thread, SIGHUP);
    return NULL;
}

bool serve_requests(struct fuse_session *session, size_t threads, void (*on_ready)(void *), void *context,
                    struct error *err)
{
    struct server *servers = allocate(threads, sizeof *servers, err);
    if (!servers)
        return false;
    servers[0].session = session;
    bool ok = (serve_one(&servers[0]) && !fuse_session_exited(session)) ||
              fail(err, ERR_IO, "the kernel and libfuse did not agree on a FUSE session");
    solo_start(threads);
    size_t started = 0;
    for (; ok && started < threads; started += ok) {
        servers[started].session = session;
        servers[started].main_thread = pthread_self();
        ok = start_thread(&servers[started].thread, serve, &servers[started], err);
    }
    if (ok) {
        const sigset_t signals = stop_signals();
        int received;
        on_ready(context);
        sigwait(&signals, &received);
    }
    for (size_t i = 0; i < started; i++)
        pthread_cancel(servers[i].thread);
    for (size_t i = 0; i < threads; i++) {
        if (i < started)
            pthread_join(servers[i].thread, NULL);
        free(servers[i].request.mem);
    }
    free(servers);
    return ok;
}
