// Handlers that decide what may pass: nothing but a clear yes, or no answer at all, lets it.

#include "support.h"

static counter ran, asked;
static midrun_call *kept;

static void keep_request(void *data, const midrun_value *event, const midrun_call *call) {
    kept = midrun_call_keep(call);
    bump(&asked);
}

static midrun_session *open_guarded(const char *hook, midrun_run_fn handler, void *data) {
    ran = asked = 0;
    midrun_session *session = open_session(SCRIPT({"toolCalls": [{"name": "drop"}]}, "Done."));
    OK(midrun_session_add_tool(session, JSON({"name": "drop"}), count_calls, &ran, NULL));
    OK(midrun_session_on(session, hook, handler, data, NULL, NULL));
    return session;
}

TEST(a_kept_gate_request_allows_only_by_its_answer) {
    for (int answers = 0; answers <= 1; answers++) {
        midrun_session *session = open_guarded("tool_call", keep_request, NULL);
        midrun_future *run = start(session, "Go");
        await(&asked, 1);
        if (answers) OK(midrun_call_return_json(kept, JSON(null)));
        midrun_call_free(kept);
        ENDS(run, MIDRUN_OK, "/messages/2/isError", answers ? "false" : "true");
        CHECK(ran == answers);
        midrun_session_free(session);
    }
}

static void lose_request(void *data, const midrun_value *event, const midrun_call *call) {
    midrun_call_free(midrun_call_keep(call));
}

TEST(a_request_that_is_lost_before_its_handler_returns_allows_nothing) {
    midrun_session *session = open_guarded("tool_call", lose_request, NULL);
    ENDS(start(session, "Go"), MIDRUN_OK, "/messages/2/isError", "true");
    CHECK(ran == 0);
    midrun_session_free(session);

    session = open_guarded("input", keep_request, NULL);
    FAILS(MIDRUN_HANDLER_FAILED, "gave no answer", midrun_session_submit(session, STR("Go"), NONE, NULL));
    midrun_call_free(kept);
    midrun_session_free(session);
}

TEST(a_handler_that_just_returns_allows_the_call) {
    midrun_session *session = open_guarded("tool_call", count_calls, &asked);
    ENDS(start(session, "Go"), MIDRUN_OK, "/text", "\"Done.\"");
    CHECK(asked == 1 && ran == 1);
    midrun_session_free(session);
}

TEST(a_handler_that_decides_nothing_may_free_its_request_unanswered) {
    midrun_session *session = open_guarded("turn_end", lose_request, NULL);
    midrun_events *events;
    OK(midrun_session_events(session, &events));
    ENDS(start(session, "Go"), MIDRUN_OK, "/text", "\"Done.\"");
    midrun_value *event;
    while (midrun_events_next(events, 0, &event) == MIDRUN_OK) {
        CHECK(!midrun_value_is(event, "/type", "extension_error"));
        midrun_value_free(event);
    }
    midrun_events_free(events);
    midrun_session_free(session);
}

TEST(an_answer_that_is_no_verdict_blocks_the_call) {
    char *answers[] = {"false", "true", "\"deny\"", "0", "[]", "{\"blocked\": true}", "{\"block\": \"no\"}"};
    for (size_t at = 0; at < sizeof answers / sizeof *answers; at++) {
        midrun_session *session = open_guarded("tool_call", answer_with, answers[at]);
        ENDS(start(session, "Go"), MIDRUN_OK, "/messages/2/isError", "true");
        CHECK(ran == 0);
        midrun_session_free(session);
    }
}

TEST(a_lost_context_request_sends_nothing) {
    midrun_session *session = open_guarded("context", lose_request, NULL);
    ENDS(start(session, "Go"), MIDRUN_HANDLER_FAILED, NULL, NULL);
    CHECK(ran == 0);
    midrun_session_free(session);
}
