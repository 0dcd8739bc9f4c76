// Steers that land now, and calls that wait.

#include "support.h"

static midrun_session *session;
static counter ran;

static void note_detached(void *count, const midrun_value *event) {
    if (midrun_value_is(event, "/type", "tool_execution_detached")) bump(count);
}

static void note_reply(void *count, const midrun_value *event) {
    if (midrun_value_is(event, "/type", "turn_end") && midrun_value_is(event, "/message/content/0/text", "Heard.")) {
        bump(count);
    }
}

TEST(a_steer_is_answered_while_a_tool_that_ignores_it_runs_on) {
    gate tool = {0};
    counter heard = 0;
    session = open_session(SCRIPT({"toolCalls": [{"name": "slow"}]}, "Heard.", "Finished."));
    OK(midrun_session_add_tool(session, JSON({"name": "slow"}), gated_tool, &tool, NULL));
    OK(midrun_session_subscribe(session, 0, note_reply, &heard, NULL, NULL));
    midrun_future *run = start(session, "Go");
    await(&tool.started, 1);
    OK(midrun_session_steer(session, STR("Wait"), JSON({"now": true}), NULL));
    await(&heard, 1);
    GIVES(MIDRUN_PENDING, midrun_future_wait(run, 0, NULL));
    bump(&tool.released);
    ENDS(run, MIDRUN_OK, "/text", "\"Finished.\"");
    CONTAINS(transcript(session), "|Wait|Heard.|");
    CONTAINS(transcript(session), "through");
    midrun_session_free(session);
}

TEST(a_hurried_message_cancels_a_tool_that_asks_for_that) {
    session = open_session(SCRIPT({"toolCalls": [{"name": "slow"}]}, "Heard."));
    OK(midrun_session_add_tool(session, JSON({"name": "slow", "onSteer": "cancel"}), until_cancelled, &ran, NULL));
    midrun_future *run = start(session, "Go");
    await(&ran, 1);
    OK(midrun_session_follow_up(session, STR("Stop"), JSON({"messageId": "m"}), NULL));
    OK(midrun_session_move_queued(session, STR("m"), "now", SIZE_MAX));
    ENDS(run, MIDRUN_OK, "/text", "\"Heard.\"");
    await(&ran, 2);
    FAILS(MIDRUN_INVALID_OPTIONS, "`now`", midrun_session_follow_up(session, STR("A"), JSON({"now": true}), NULL));
    midrun_session_free(session);
}

TEST(a_detached_call_is_stopped_by_its_id) {
    counter detached = 0;
    session = open_session(SCRIPT({"toolCalls": [{"name": "slow", "id": "c1"}]}, "Heard.", "Stopped."));
    OK(midrun_session_add_tool(session, JSON({"name": "slow"}), until_cancelled, &ran, NULL));
    OK(midrun_session_subscribe(session, 0, note_detached, &detached, NULL, NULL));
    midrun_future *run = start(session, "Go"), *stopped;
    await(&ran, 1);
    OK(midrun_session_submit(session, STR("Wait"), JSON({"streamingBehavior": "now"}), NULL));
    await(&detached, 1);
    FAILS(MIDRUN_NOT_RUNNING, "c2", midrun_session_stop_call(session, STR("c2"), NULL));
    OK(midrun_session_stop_call(session, STR("c1"), &stopped));
    ENDS(stopped, MIDRUN_OK, NULL, NULL);
    ENDS(run, MIDRUN_OK, "/stopReason", "\"stop\"");
    await(&ran, 2);
    midrun_session_free(session);
}

static void drop_table(void *data, const midrun_value *arguments, const midrun_call *call) {
    bump(&ran);
    midrun_call_return(call, midrun_value_text(arguments, "/table"));
}

TEST(an_approval_takes_the_first_well_formed_answer) {
    session = open_session(SCRIPT({"toolCalls": [{"name": "drop", "id": "c1", "arguments": {"table": "users"}}]}, "Done."));
    OK(midrun_session_add_tool(session, JSON({"name": "drop", "needsApproval": true}), drop_table, NULL, NULL));
    ENDS(start(session, "Go"), MIDRUN_OK, "/stopReason", "\"waiting\"");

    midrun_text id = STR("c1");
    FAILS(MIDRUN_NOT_WAITING, "c2", midrun_session_resolve_call(session, STR("c2"), JSON({"approve": true}), NULL));
    const char *malformed[] = {"true", "{}", "{\"approve\": 1}", "{\"approved\": true}", "{\"result\": 1}", "{"};
    for (size_t at = 0; at < sizeof malformed / sizeof *malformed; at++) {
        GIVES(MIDRUN_INVALID_INPUT, midrun_session_resolve_call(session, id, STR(malformed[at]), NULL));
    }
    midrun_value *calls;
    OK(midrun_session_pending_calls(session, &calls));
    EQUAL(JSON_AT(calls, ""),
          "[{\"toolCallId\":\"c1\",\"toolName\":\"drop\",\"input\":{\"table\":\"users\"},\"kind\":\"approval\"}]");
    midrun_value_free(calls);
    CHECK(ran == 0);

    midrun_future *run;
    OK(midrun_session_resolve_call(session, id, JSON({"approve": true, "input": {"table": "scratch"}}), &run));
    GIVES(MIDRUN_NOT_WAITING, midrun_session_resolve_call(session, id, JSON({"approve": false}), NULL));
    ENDS(run, MIDRUN_OK, "/text", "\"Done.\"");
    CONTAINS(transcript(session), "scratch");
    CHECK(ran == 1);
    midrun_session_free(session);
}

static void only_users(void *data, const midrun_value *arguments, const midrun_call *call) {
    if (midrun_value_is(arguments, "/table", "unsure")) return;
    midrun_call_return_json(call, STR(midrun_value_is(arguments, "/table", "users") ? "true" : "false"));
}

TEST(a_function_says_which_calls_need_approval) {
    session = open_session(SCRIPT({"toolCalls": [
        {"name": "drop", "arguments": {"table": "scratch"}}, {"name": "drop", "arguments": {"table": "unsure"}},
        {"name": "drop", "id": "c3", "arguments": {"table": "users"}}
    ]}, "Done."));
    midrun_attachment functions[] = {{"", drop_table, NULL, NULL}, {"/needsApproval", only_users, NULL, NULL}};
    OK(midrun_session_add_tool_with(session, JSON({"name": "drop", "idempotent": true}), functions, 2));
    ENDS(start(session, "Go"), MIDRUN_OK, "/pendingCalls/0/toolCallId", "\"c3\"");
    midrun_future *run;
    OK(midrun_session_resolve_call(session, STR("c3"), JSON({"approve": false, "reason": "Not that one"}), &run));
    ENDS(run, MIDRUN_OK, "/text", "\"Done.\"");
    CONTAINS(transcript(session), "Not that one");
    CHECK(ran == 1);
    midrun_session_free(session);
}

TEST(an_external_call_waits_through_a_restart) {
    char path[] = "/tmp/midrun-XXXXXX", options[256];
    CHECK(close(mkstemp(path)) == 0);
    midrun_text shape = JSON({"sessionFile": "%s", "tools": [{"name": "ask", "external": true}], "model": {"replies": [%s]}});
    snprintf(options, sizeof options, shape.data, path, JSON({"toolCalls": [{"name": "ask", "id": "c1"}]}).data);
    session = open_session(STR(options));
    ENDS(start(session, "Go"), MIDRUN_OK, "/pendingCalls/0/kind", "\"result\"");
    midrun_session_free(session);

    snprintf(options, sizeof options, shape.data, path, "\"Thanks.\"");
    session = open_session(STR(options));
    midrun_future *run;
    OK(midrun_session_resolve_call(session, STR("c1"), JSON({"result": "Blue"}), &run));
    ENDS(run, MIDRUN_OK, NULL, NULL);
    EQUAL(transcript(session), "Go||Blue|Thanks.");
    midrun_session_free(session);
    unlink(path);
}

TEST(only_an_external_tool_may_lack_a_function) {
    session = open_session(SCRIPT());
    OK(midrun_session_add_tool(session, JSON({"name": "ask", "external": true}), NULL, NULL, NULL));
    FAILS(MIDRUN_INVALID_INPUT, "run is NULL", midrun_session_add_tool(session, JSON({"name": "b"}), NULL, NULL, NULL));
    midrun_session_free(session);
}
