/* Dump and Stop: send a profile, a chunk whenever the client has taken the last. */
#include "base/timer.h"
#include "daemon/server/methods.h"
#include "daemon/session/report.h"
#include "proto/profile-wire.h"

#define PATIENCE_MIN_US 50000

typedef struct Delivery {
    Task task;
    Call *call;
    Session *session;
    Report report;
    Profile *profile;
    ProfileEncoder encoder;
    Cursor frozen; /* instead of those three */
    struct event *impatience;
    bool discards, sent;
} Delivery;

static void delivery_free(Task *task) {
    Delivery *delivery = CONTAINER_OF(task, Delivery, task);

    event_drop(&delivery->impatience);
    report_deinit(&delivery->report);
    profile_free(delivery->profile);
    session_unref(delivery->session);
    free(delivery);
}

/* Returns as profile_encode_chunk() does. */
static int next_chunk(Delivery *delivery, json_object **ret) {
    if (delivery->profile)
        return profile_encode_chunk(&delivery->encoder, ret);

    const char *text = cursor_string(&delivery->frozen);
    JsonError error;
    int r = json_parse(text, strlen(text), ret, &error);
    return r < 0 ? r : delivery->frozen.left > 0;
}

static void send_next(Task *task) {
    Delivery *delivery = CONTAINER_OF(task, Delivery, task);
    json_object *chunk;

    /* Only now has all of it left. */
    if (delivery->sent && delivery->discards)
        session_discard(delivery->session);
    if ((!delivery->profile && !delivery->frozen.at) || !delivery->call->open)
        return;

    int r = next_chunk(delivery, &chunk);
    if (r < 0) {
        call_fail_errno(delivery->call, r);
        return;
    }

    json_object *reply = json_object_new_object();
    json_set_string(&reply, "id", delivery->session->id);
    json_set(&reply, "chunk", chunk);
    delivery->sent = r == 0;
    (delivery->sent ? call_reply : call_reply_more)(delivery->call, reply);
}

static void on_reported(Report *report, Profile *profile) {
    Delivery *delivery = CONTAINER_OF(report, Delivery, report);

    if (delivery->impatience)
        event_del(delivery->impatience);
    delivery->profile = profile;
    delivery->encoder.profile = profile;
    if (profile)
        send_next(&delivery->task);
    else
        call_fail_errno(delivery->call, -ENOMEM);
}

static void on_admitted(Task *task) {
    Delivery *delivery = CONTAINER_OF(task, Delivery, task);
    Session *session = delivery->session;

    if (session->frozen.size) {
        delivery->frozen = cursor_of(session->frozen.bytes, session->frozen.size);
        send_next(task);
    } else
        report_start(&delivery->report, session);
}

static void on_impatience(int fd, short what, void *userdata) {
    Delivery *delivery = userdata;

    report_skip_wait(&delivery->report);
}

static void limit_waiting(Delivery *delivery, uint64_t patience_us) {
    uint64_t interval_ns = MIN(MAX(patience_us, PATIENCE_MIN_US), NS_PER_DAY / NS_PER_US) * NS_PER_US;

    /* Without memory for this, the reply only takes longer. */
    delivery->impatience = ticker_new(delivery->call->profiler->loop, interval_ns, on_impatience, delivery);
}

static void deliver(Call *call, Session *session, bool discards) {
    Delivery *delivery = malloc(sizeof(*delivery));

    if (!delivery) {
        call_fail_errno(call, -ENOMEM);
        return;
    }
    *delivery = (Delivery){{.free = delivery_free, .drained = send_next, .admitted = on_admitted},
                           call,
                           session_ref(session),
                           .report.done = on_reported,
                           .discards = discards};
    call->task = &delivery->task;
    if (json_get(call->parameters, "patience_us"))
        limit_waiting(delivery, json_get_u64(call->parameters, "patience_us"));
}

void method_dump(Call *call) {
    Session *session = call_find_session(call);

    if (session)
        deliver(call, session, false);
}

void method_stop(Call *call) {
    Session *session = call_find_session(call);

    if (!session)
        return;
    session_end(session, "it was stopped");
    deliver(call, session, !json_get_bool(call->parameters, "keep"));
}
