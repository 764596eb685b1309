#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>

#include "base/file.h"
#include "tests/unit/worker/lab.h"

static int exec_worker(void) {
    return execl(WORKER_PROGRAM, "profd-worker", "268435456", NULL);
}

Lab lab_start(void) {
    Lab lab = {.directory = "/tmp/profd-lab-XXXXXX", .worker = peer_start(exec_worker)};

    cr_assert_not_null(mkdtemp(lab.directory));
    return lab;
}

void lab_stop(Lab *lab) {
    lab_run(lab, "rm -r %s", lab->directory);
    peer_stop(&lab->worker);
    fd_set_deinit(&lab->parcels);
    buffer_deinit(&lab->output);
    buffer_deinit(&lab->description);
}

char *lab_run(Lab *lab, const char *format, ...) {
    char command[2048], script[4096];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(command, sizeof(command), format, arguments);
    va_end(arguments);
    snprintf(script, sizeof(script), "set -e; SOURCES='%s'; cd %s; %s", SPECIMEN_SOURCES, lab->directory,
             command);

    FILE *output = popen(script, "re"); // NOLINT(cert-env33-c): the commands are the tests' own
    cr_assert_not_null(output);
    lab->output.size = 0;
    for (int c; (c = getc(output)) != EOF;)
        buffer_put_char(&lab->output, (char)c);
    buffer_put_char(&lab->output, '\0');

    int status = pclose(output);
    cr_assert_eq(status, 0, "%s", command);
    return lab->output.bytes;
}

uint64_t lab_address(Lab *lab, const char *file, const char *symbol) {
    return strtoull(lab_run(lab, "nm %s | grep ' %s$'", file, symbol), NULL, 16);
}

static int pack(const Lab *lab, char *names) {
    _cleanup_(closep) int directory = open(lab->directory, O_PATH | O_CLOEXEC);
    _cleanup_(fd_set_deinit) FdSet files = {};

    for (const char *name; (name = strsep(&names, " "));)
        if (*name) {
            files.fds[files.n] = openat(directory, name, O_RDONLY | O_CLOEXEC);
            cr_assert_geq(files.fds[files.n], 0, "%s", name);
            files.n++;
        }
    return parcel_pack(&files);
}

void lab_offer(Lab *lab, const char *files) {
    char copy[PATH_MAX], *rest = copy;

    snprintf(copy, sizeof(copy), "%s", files);
    fd_set_deinit(&lab->parcels);
    for (char *names; (names = strsep(&rest, ","));)
        lab->parcels.fds[lab->parcels.n++] = pack(lab, names);
    lab->key++;
}

Cursor lab_ask(Lab *lab, WorkerOperation operation, const uint64_t *addresses, size_t n) {
    _cleanup_(buffer_deinit) Buffer request = {};

    buffer_put_u64(&request, lab->key);
    buffer_put(&request, addresses, n * sizeof(*addresses));
    cr_assert_eq(peer_call(&lab->worker, (int)operation, request.bytes, request.size, &lab->parcels), 0);

    Cursor reply = cursor_of(lab->worker.reply.bytes, lab->worker.reply.size);
    if (operation == WORKER_NAME || operation == WORKER_NAME_RANGES || operation == WORKER_FOLLOW_GENERATED)
        lab->note = cursor_string(&reply);
    return reply;
}

const char *lab_describe(Lab *lab, uint64_t address, bool with_places) {
    Cursor reply = lab_ask(lab, WORKER_NAME, &address, 1);

    lab->description.size = 0;
    for (uint32_t n = cursor_u32(&reply); n > 0; n--) {
        buffer_put_text(&lab->description, cursor_string(&reply));

        const char *path = cursor_string(&reply);
        uint32_t line = cursor_u32(&reply);
        if (with_places && (*path || line))
            buffer_printf(&lab->description, " %s:%u", path, line);
        buffer_put_text(&lab->description, n > 1 ? " > " : "");
    }
    cr_assert(!reply.failed && reply.left == 0);
    return buffer_text(&lab->description);
}

void lab_expect(Lab *lab, uint64_t address, const char *description, const char *note) {
    const char *found = lab_describe(lab, address, true);

    cr_expect(streq(found, description) && streq(lab->note, note), "offer %ju: \"%s\" (%s), not \"%s\" (%s)",
              (uintmax_t)lab->key, found, lab->note, description, note);
}
