#include "tests/system/harness/connection.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/socket.h>

#include "tests/system/harness/daemon.h"
#include "tests/system/harness/profctl.h"

typedef struct Dial {
    int fd;
    struct sockaddr_un address;
    int user_ns_fd;
    uid_t inner_id;
} Dial;

static int dial_connect(void *context) {
    Dial *dial = context;

    return connect(dial->fd, (struct sockaddr *)&dial->address, sizeof(dial->address));
}

static int dial_call_from_inside(void *context) {
    static const char call[] = "{\"method\":\"" PROFD("List") "\"}";
    Dial *dial = context;

    if (setns(dial->user_ns_fd, CLONE_NEWUSER) < 0 || setgid(dial->inner_id) < 0 ||
        setuid(dial->inner_id) < 0 || dial_connect(dial) < 0)
        return -1;
    /* A refusal may have closed the connection already. */
    (void)send(dial->fd, call, sizeof(call), MSG_NOSIGNAL);
    return recv(dial->fd, &(char){0}, 1, MSG_PEEK) < 0 ? -1 : 0;
}

void connection_close(Connection *connection) {
    closep(&connection->fd);
}

static void connection_release(void *connection) {
    connection_close(connection);
}

static Connection *connection_dial(User user, int (*prepare)(void *dial), Dial dial) {
    Connection *connection = fixture_allocate(sizeof(*connection));
    struct timeval timeout = timeval_from_ns(DEADLINE_NS);

    dial.fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    CHECK(dial.fd >= 0 && varlink_address(daemon_socket(), &dial.address) >= 0, "Cannot make a socket");
    CHECK(setsockopt(dial.fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) == 0 &&
              setsockopt(dial.fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) == 0,
          "Cannot set a timeout: %m");
    connection->fd = dial.fd;

    /* The peer is the process that connects. It stays alive, since the daemon looks at its namespaces. */
    process_spawn(&(Command){user, ARGV("/bin/cat"), prepare, &dial});
    return fixture_keep(connection, connection_release);
}

Connection *connection_open(User user) {
    return connection_dial(user, dial_connect, (Dial){});
}

Connection *connection_open_inside(const Process *container, uid_t inner_id) {
    _cleanup_(closep) int fd = open(text_of("/proc/%d/ns/user", container->pid), O_RDONLY | O_CLOEXEC);

    CHECK(fd >= 0, "Cannot open the container's namespace: %m");
    return connection_dial(ROOT, dial_call_from_inside, (Dial){.user_ns_fd = fd, .inner_id = inner_id});
}

void connection_send_bytes(Connection *connection, const void *bytes, size_t size) {
    CHECK(send(connection->fd, bytes, size, MSG_NOSIGNAL) == (ssize_t)size, "Cannot send: %m");
}

void connection_send(Connection *connection, const char *message) {
    char *text = text_of("%s", message);

    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    connection_send_bytes(connection, text, strlen(text) + 1);
}

json_object *connection_receive(Connection *connection) {
    _cleanup_(buffer_deinit) Buffer message = {};
    char bytes[4096];

    for (bool is_whole = false; !is_whole;) {
        ssize_t n = recv(connection->fd, bytes, sizeof(bytes), MSG_PEEK);

        if (message.size == 0 && (n == 0 || (n < 0 && errno == ECONNRESET)))
            return NULL;
        CHECK(n > 0, "No whole reply arrived: %m");

        size_t size = strnlen(bytes, (size_t)n);

        is_whole = size < (size_t)n;
        CHECK(recv(connection->fd, bytes, size + is_whole, 0) > 0, "Cannot receive: %m");
        buffer_put(&message, bytes, size);
    }
    return json_of(buffer_text(&message));
}

json_object *check_call_fails(Connection *connection, const char *method, const char *parameters,
                              const char *error) {
    connection_send(connection, text_of("{'method':'%s','parameters':%s}", method, parameters));

    json_object *reply = connection_receive(connection);

    CHECK(reply, "The daemon hung up on %s %s", method, parameters);
    CHECK(streq(json_get_string(reply, "error"), error), "%s %s should give %s, but gave %s", method,
          parameters, *error ? error : "no error", json_object_get_string(reply));
    return json_get(reply, "parameters");
}

json_object *connection_call(Connection *connection, const char *method, const char *parameters) {
    return check_call_fails(connection, method, parameters, "");
}

json_object *call_as(User user, const char *method, const char *parameters) {
    Connection *connection = connection_open(user);
    json_object *reply = connection_call(connection, method, parameters);

    connection_close(connection);
    return reply;
}
