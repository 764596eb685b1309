/* The socket, as a varlink client other than profctl sees it. */
#include "tests/system/harness/harness.h"

#define VARLINK(name) VARLINK_INTERFACE "." name

TEST_DAEMON(protocol, service_describes_itself) {
    Connection *connection = connection_open(ALICE);
    json_object *info = connection_call(connection, VARLINK("GetInfo"), "{}");
    json_object *ours = connection_call(connection, VARLINK("GetInterfaceDescription"),
                                        "{'interface':'" PROFD_INTERFACE "'}");

    cr_expect_str_eq(json_get_string(info, "version"), PROFD_VERSION);
    cr_assert_eq(json_length(json_get(info, "interfaces")), 2);
    check_contains(json_object_get_string(json_get(info, "interfaces")), PROFD_INTERFACE);
    cr_expect_str_eq(json_get_string(ours, "description"), profd_interface_text);
}

TEST_DAEMON(protocol, wrong_calls_get_named_errors_and_the_connection_lives) {
    static const struct {
        const char *method, *parameters, *error;
    } cases[] = {
        {PROFD("Frobnicate"), "{}", VARLINK("MethodNotFound")},
        {"org.example.Other.List", "{}", VARLINK("InterfaceNotFound")},
        {VARLINK("GetInterfaceDescription"), "{'interface':'org.example.Other'}",
         VARLINK("InterfaceNotFound")},
        {PROFD("Start"), "{}", VARLINK("InvalidParameter")},
        {PROFD("Start"), "{'target':{'pids':['one']}}", VARLINK("InvalidParameter")},
        {PROFD("Start"), "{'target':{'all':true},'frequency':'high'}", VARLINK("InvalidParameter")},
        {PROFD("Start"), "{'target':{'all':true},'frequency':2001}", PROFD("OutOfRange")},
        {PROFD("Start"), "{'target':{'pids':[4194304]}}", PROFD("NoSuchProcess")},
        {PROFD("Discard"), "{'id':'unheard-of'}", PROFD("NoSuchSession")},
    };
    Connection *connection = connection_open(ALICE);

    ARRAY_FOREACH(wrong, cases)
        check_call_fails(connection, wrong->method, wrong->parameters, wrong->error);
    cr_expect_eq(json_length(json_get(connection_call(connection, PROFD("List"), "null"), "sessions")), 0);
}

TEST_DAEMON(protocol, replies_come_in_order_and_oneway_calls_get_none) {
    Connection *connection = connection_open(ALICE);

    connection_send(connection, "{'method':'" VARLINK("GetInfo") "','oneway':true}");
    connection_send(connection, "{'method':'" PROFD("List") "'}");
    connection_send(connection, "{'method':'" PROFD("GetStatus") "'}");
    cr_expect_not_null(json_get(json_get(connection_receive(connection), "parameters"), "sessions"));
    cr_expect_not_null(json_get(json_get(connection_receive(connection), "parameters"), "status"));
}

TEST_DAEMON(protocol, stop_needs_more_and_streams_chunks) {
    Workload *workload = workload_start(ALICE, "plain", RUN_MS);
    Connection *connection = connection_open(ALICE);
    const char *chunks = "";
    json_object *reply;

    connection_call(connection, PROFD("Start"), text_of("{'target':{'pids':[%s]}}", workload->pid));
    workload_run(workload);
    check_call_fails(connection, PROFD("Stop"), "{}", VARLINK("ExpectedMore"));
    connection_send(connection, "{'method':'" PROFD("Stop") "','more':true}");
    do {
        reply = connection_receive(connection);
        json_object *chunk = json_get(json_get(reply, "parameters"), "chunk");
        CHECK(chunk, "No chunk after: %s", chunks);
        chunks = text_of("%s%s", chunks, json_object_get_string(chunk));
    } while (json_get_bool(reply, "continues"));

    check_contains(chunks, "work_spin");
    AWAIT(json_length(session_list(ALICE)) == 0, "the session to go");
}

TEST_DAEMON(protocol, only_an_attached_session_goes_with_its_connection) {
    Connection *connection = connection_open(ALICE);
    json_object *kept = connection_call(connection, PROFD("Start"), "{'target':{'all':true}}");

    connection_call(connection, PROFD("Start"), "{'target':{'all':true},'attach':true}");
    cr_expect_eq(json_length(session_list(ALICE)), 2);
    connection_close(connection);
    AWAIT(json_length(session_list(ALICE)) == 1, "the attached session to go");
    cr_expect_str_eq(session_await_any(ALICE), json_get_string(json_get(kept, "session"), "id"));
}

TEST_DAEMON(protocol, message_that_is_not_json_harms_only_its_connection) {
    Connection *wrong = connection_open(ALICE), *other = connection_open(BOB);

    connection_send(wrong, "{'method':");

    json_object *reply = connection_receive(wrong);

    cr_expect(!reply || json_get(reply, "error"));
    connection_call(other, PROFD("List"), "{}");
}
