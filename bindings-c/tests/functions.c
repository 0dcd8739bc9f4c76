// Tools, handlers, commands and model functions.

#include "support.h"

static void fail_twice(void *data, const midrun_value *input, const midrun_call *call) {
    EQUAL(midrun_call_tool_call_id(call).data, "call_1");
    OK(midrun_call_fail(call, STR("No such table")));
    OK(midrun_call_return(call, STR("Ignored")));
    GIVES(MIDRUN_ABORTED, midrun_call_update(call, STR("Ignored")));
}

TEST(the_first_answer_of_a_tool_counts) {
    counter silent = 0;
    midrun_session *session =
        open_session(SCRIPT({"toolCalls": [{"name": "fail"}, {"name": "data"}, {"name": "silent"}]}, "Done."));
    OK(midrun_session_add_tool(session, JSON({"name": "fail"}), fail_twice, NULL, NULL));
    OK(midrun_session_add_tool(session, JSON({"name": "data"}), answer_with, "{\"rows\": 2}", NULL));
    OK(midrun_session_add_tool(session, JSON({"name": "silent"}), count_calls, &silent, NULL));
    ENDS(start(session, "Go"), MIDRUN_OK, "/messages/2/isError", "true");
    EQUAL(transcript(session), "Go||No such table|{\"rows\":2}||Done.");
    CHECK(silent == 1);
    midrun_session_free(session);
}

static void report_progress(void *data, const midrun_value *input, const midrun_call *call) {
    await(&((gate *)data)->started, 1);
    OK(midrun_call_update(call, STR("Halfway")));
}

static void release_on_progress(void *data, const midrun_value *event) {
    if (midrun_value_is(event, "/partialResult/content/0/text", "Halfway")) bump(&((gate *)data)->released);
}

TEST(a_blocked_tool_delays_neither_events_nor_other_tools) {
    gate tool = {0};
    midrun_session *session = open_session(SCRIPT({"toolCalls": [{"name": "block"}, {"name": "report"}]}, "Done."));
    OK(midrun_session_add_tool(session, JSON({"name": "block"}), gated_tool, &tool, NULL));
    OK(midrun_session_add_tool(session, JSON({"name": "report"}), report_progress, &tool, NULL));
    OK(midrun_session_subscribe(session, 0, release_on_progress, &tool, NULL, NULL));
    ENDS(start(session, "Go"), MIDRUN_OK, "/text", "\"Done.\"");
    midrun_session_free(session);
}

static midrun_call *kept[3];

static void keep(void *count, const midrun_value *input, const midrun_call *call) {
    kept[*(counter *)count] = midrun_call_keep(call);
    bump(count);
}

TEST(a_kept_call_is_answered_later_or_too_late) {
    counter calls = 0;
    midrun_session *session = open_session(JSON({"abortGraceMs": 1, "model": {"replies": [
        {"toolCalls": [{"name": "later", "arguments": {"say": "Echo"}}]}, {"toolCalls": [{"name": "later"}]},
        {"toolCalls": [{"name": "later"}]}
    ]}}));
    OK(midrun_session_add_tool(session, JSON({"name": "later"}), keep, &calls, NULL));
    midrun_future *run = start(session, "Go"), *cancelled;
    await(&calls, 1);
    CHECK(!midrun_call_is_cancelled(kept[0]));
    OK(midrun_call_cancelled(kept[0], &cancelled));
    OK(midrun_call_return(kept[0], midrun_value_text(midrun_call_input(kept[0]), "/say")));
    ENDS(cancelled, MIDRUN_OK, "", "false");
    await(&calls, 2);
    OK(midrun_session_abort(session, false, NULL));
    CHECK(midrun_call_is_cancelled(kept[1]));
    ENDS(run, MIDRUN_OK, "/stopReason", "\"aborted\"");
    OK(midrun_call_return(kept[1], STR("Too late")));
    CONTAINS(transcript(session), "Go||Echo||Aborted");

    run = start(session, "Again");
    await(&calls, 3);
    midrun_session_free(session);
    ENDS(run, MIDRUN_OK, "/stopReason", "\"aborted\"");
    OK(midrun_call_return(kept[2], STR("After the end")));
    for (int at = 0; at < 3; at++) midrun_call_free(kept[at]);
}

TEST(abort_ends_the_wait_for_an_approval) {
    counter asked = 0, ran = 0;
    midrun_session *session = open_session(SCRIPT({"toolCalls": [{"name": "drop"}]}));
    OK(midrun_session_add_tool(session, JSON({"name": "drop"}), count_calls, &ran, NULL));
    OK(midrun_session_on(session, "tool_call", until_cancelled, &asked, NULL, NULL));
    midrun_future *run = start(session, "Go");
    await(&asked, 1);
    OK(midrun_session_abort(session, false, NULL));
    await(&asked, 2);
    ENDS(run, MIDRUN_OK, "/stopReason", "\"aborted\"");
    CHECK(ran == 0);
    midrun_session_free(session);
}

TEST(a_handler_with_an_unreadable_answer_blocks_the_call) {
    counter ran = 0;
    midrun_session *session = open_session(SCRIPT({"toolCalls": [{"name": "drop"}]}, "Done."));
    OK(midrun_session_add_tool(session, JSON({"name": "drop"}), count_calls, &ran, NULL));
    OK(midrun_session_on(session, "tool_call", answer_with, "{block: true", NULL, NULL));
    ENDS(start(session, "Go"), MIDRUN_OK, "/messages/2/isError", "true");
    CHECK(ran == 0);
    midrun_session_free(session);
}

static void revise_draft(void *data, const midrun_value *event, const midrun_call *call) {
    if (midrun_value_is(event, "/message/content/0/text", "Draft.")) {
        OK(midrun_call_return_json(call, JSON({"entries": ["Revise"], "continue": true})));
    }
}

TEST(handlers_shape_the_run) {
    counter lifecycle = 0, turns = 0;
    midrun_session *session = open_session(SCRIPT({"toolCalls": [{"name": "read"}]}, "Draft.", "Final."));
    OK(midrun_session_add_tool(session, JSON({"name": "read"}), answer_with, "\"Secret\"", NULL));
    OK(midrun_session_on(session, "input", answer_with, "{\"action\": \"transform\", \"text\": \"GO\"}", NULL, NULL));
    OK(midrun_session_on(session, "tool_result", answer_with, "\"Hidden\"", NULL, NULL));
    OK(midrun_session_on(session, "turn_end", count_calls, &turns, NULL, NULL));
    OK(midrun_session_on(session, "agent_before_settle", revise_draft, NULL, NULL, NULL));
    OK(midrun_session_on(session, "session_start", count_calls, &lifecycle, NULL, NULL));
    OK(midrun_session_on(session, "session_shutdown", count_calls, &lifecycle, NULL, NULL));
    FAILS(MIDRUN_INVALID_INPUT, "lunch", midrun_session_on(session, "lunch", count_calls, NULL, NULL, NULL));
    ENDS(start(session, "go"), MIDRUN_OK, NULL, NULL);
    EQUAL(transcript(session), "GO||Hidden|Draft.|Revise|Final.");
    CHECK(lifecycle == 1 && turns == 3);
    midrun_session_free(session);
    CHECK(lifecycle == 2);
}

static void check_thread(void *thread, const midrun_value *arguments, const midrun_call *call) {
    CHECK(pthread_equal(*(pthread_t *)thread, pthread_self()));
    if (!midrun_value_is(arguments, "", "now")) OK(midrun_call_fail(call, STR("Not now")));
}

TEST(a_command_runs_on_the_thread_of_its_sender) {
    pthread_t thread = pthread_self();
    uint64_t command;
    midrun_disposition disposition;
    midrun_session *session = open_session(SCRIPT("Plain text."));
    OK(midrun_session_register_command(session, "check", STR("Checks"), check_thread, &thread, NULL, &command));
    OK(midrun_session_submit(session, STR("/check now"), NONE, &disposition));
    CHECK(disposition == MIDRUN_HANDLED);
    FAILS(MIDRUN_HANDLER_FAILED, "Not now", midrun_session_submit(session, STR("/check later"), NONE, NULL));
    OK(midrun_session_unsubscribe(session, command));
    OK(midrun_session_submit(session, STR("/check now"), NONE, &disposition));
    CHECK(disposition == MIDRUN_STARTED);
    midrun_session_free(session);
}

static void relay(void *data, const midrun_value *request, const midrun_call *call) {
    EQUAL(TEXT_AT(request, "/tools/0/name"), "look");
    if (midrun_value_count(request, "/messages") == 1) {
        OK(midrun_call_update_json(call, JSON({"type": "toolCall", "name": "look", "arguments": {}})));
    } else {
        OK(midrun_call_update(call, STR("It is ")));
        OK(midrun_call_update(call, midrun_value_text(request, "/messages/2/content/0/text")));
    }
}

TEST(a_function_can_be_the_model) {
    midrun_attachment functions[] = {{"/model", relay, NULL, NULL}, {"/tools/0", answer_with, "\"blue\"", NULL}};
    midrun_session *session;
    OK(midrun_session_new_with(JSON({"tools": [{"name": "look"}]}), NULL, functions, 2, &session));
    ENDS(start(session, "Which colour?"), MIDRUN_OK, "/text", "\"It is blue\"");
    midrun_session_free(session);
}
