#include <criterion/criterion.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/file.h"
#include "tests/unit/proto/peer.h"

static int receive_reply(Peer *peer) {
    ChannelHeader header;

    buffer_deinit(&peer->reply);
    fd_set_deinit(&peer->reply_fds);
    cr_assert_eq(channel_receive(peer->fd, &header, sizeof(header), MSG_WAITALL, &peer->reply_fds),
                 sizeof(header), "the helper is gone");

    char *room = buffer_reserve(&peer->reply, header.size);
    cr_assert(room && (header.size == 0 || recv(peer->fd, room, header.size, MSG_WAITALL) == header.size));
    peer->reply.size = header.size;
    return header.code;
}

Peer peer_start(int (*run)(void)) {
    int pair[2];

    cr_assert_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair), 0);
    Peer peer = {.pid = fork(), .fd = pair[0]};
    if (peer.pid == 0) {
        close(pair[0]);
        _exit(dup2(pair[1], CHANNEL_FD) < 0 || fcntl(CHANNEL_FD, F_SETFD, 0) < 0 || run() != 0);
    }
    close(pair[1]);

    cr_assert(peer.pid > 0 && receive_reply(&peer) == 0);
    cr_assert_str_eq(buffer_text(&peer.reply), CHANNEL_GREETING);
    return peer;
}

void peer_stop(Peer *peer) {
    int status = -1;

    buffer_deinit(&peer->reply);
    fd_set_deinit(&peer->reply_fds);
    closep(&peer->fd);
    waitpid(peer->pid, &status, 0);
    cr_expect_eq(status, 0);
}

int peer_call(Peer *peer, int operation, const void *payload, size_t size, const FdSet *fds) {
    ChannelHeader header = {operation, (uint32_t)size};

    cr_assert(channel_send(peer->fd, &header, sizeof(header), fds) == sizeof(header) &&
              fd_write_all(peer->fd, payload, size) == 0);
    return receive_reply(peer);
}
