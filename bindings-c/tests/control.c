// Prompts, queues, aborts and readers.

#include "support.h"

TEST(steering_lands_before_a_follow_up) {
    gate tool = {0};
    midrun_session *session = open_session(SCRIPT({"toolCalls": [{"name": "wait"}]}, "Steered.", "Summary."));
    OK(midrun_session_add_tool(session, JSON({"name": "wait"}), gated_tool, &tool, NULL));
    midrun_future *run = start(session, "Go");
    await(&tool.started, 1);
    midrun_disposition disposition;
    GIVES(MIDRUN_BUSY, midrun_session_submit(session, STR("Now"), NONE, NULL));
    GIVES(MIDRUN_PENDING, midrun_future_wait(run, 1, NULL));
    OK(midrun_session_follow_up(session, STR("Later"), NONE, NULL));
    OK(midrun_session_submit(session, STR("Now"), JSON({"streamingBehavior": "steer"}), &disposition));
    CHECK(disposition == MIDRUN_QUEUED);
    bump(&tool.released);
    ENDS(run, MIDRUN_OK, "/text", "\"Summary.\"");
    EQUAL(transcript(session), "Go||through|Now|Steered.|Later|Summary.");
    midrun_session_free(session);
}

TEST(queued_messages_have_receipts) {
    midrun_session *session = open_session(SCRIPT("Both."));
    midrun_value *value;
    OK(midrun_session_steer(session, STR("A"), JSON({"messageId": "a"}), NULL));
    OK(midrun_session_steer(session, STR("A again"), JSON({"messageId": "a"}), NULL));
    OK(midrun_session_follow_up(session, STR("B"), JSON({"messageId": "b"}), NULL));
    OK(midrun_session_steer(session, STR("C"), JSON({
        "messageId": "c", "images": [{"type": "image", "mimeType": "image/png", "data": "aGk="}]
    }), NULL));
    OK(midrun_session_edit_queued(session, STR("a"), STR("A2")));
    OK(midrun_session_move_queued(session, STR("b"), "steering", 0));
    OK(midrun_session_move_queued(session, STR("a"), "steering", SIZE_MAX));
    OK(midrun_session_queue(session, &value));
    EQUAL(JSON_AT(value, "/steeringIds"), "[\"b\",\"c\",\"a\"]");
    midrun_value_free(value);
    OK(midrun_session_withdraw_queued(session, STR("c"), &value));
    CHECK(midrun_value_is(value, "/text", "C") && midrun_value_is(value, "/images/0/data", "aGk="));
    midrun_value_free(value);
    GIVES(MIDRUN_NOT_QUEUED, midrun_session_withdraw_queued(session, STR("c"), NULL));
    OK(midrun_session_set_steering_mode(session, "all"));
    midrun_future *run;
    OK(midrun_session_resume(session, &run));
    ENDS(run, MIDRUN_OK, "/text", "\"Both.\"");
    EQUAL(transcript(session), "B|A2|Both.");
    midrun_session_free(session);
}

TEST(abort_interrupt_and_cancel_stop_a_reply) {
    counter deltas = 0;
    midrun_session *session = open_session(
        SCRIPT({"text": "One", "hang": true}, {"text": "Two", "hang": true}, {"text": "Three", "hang": true}));
    OK(midrun_session_subscribe(session, 0, count_deltas, &deltas, NULL, NULL));
    midrun_value *cleared;
    midrun_future *run = start(session, "Go"), *stopped;
    await(&deltas, 1);
    OK(midrun_session_follow_up(session, STR("Kept"), NONE, NULL));
    OK(midrun_session_abort(session, true, &stopped));
    ENDS(stopped, MIDRUN_OK, NULL, NULL);
    ENDS(run, MIDRUN_OK, "/stopReason", "\"aborted\"");

    run = start(session, "Again");
    await(&deltas, 2);
    OK(midrun_session_interrupt(session, &cleared));
    EQUAL(JSON_AT(cleared, ""), "{\"steering\":[],\"followUp\":[\"Kept\"]}");
    midrun_value_free(cleared);
    ENDS(run, MIDRUN_OK, "/stopReason", "\"aborted\"");

    run = start(session, "Once more");
    await(&deltas, 3);
    midrun_future *queued;
    OK(midrun_session_prompt(session, STR("Never"), JSON({"streamingBehavior": "followUp"}), &queued));
    OK(midrun_future_cancel(queued));
    ENDS(queued, MIDRUN_OK, "/delivered", "false");
    OK(midrun_future_cancel(run));
    ENDS(run, MIDRUN_OK, "/stopReason", "\"aborted\"");
    midrun_session_free(session);
}

TEST(a_failure_carries_the_partial_outcome) {
    midrun_session *session = open_session(SCRIPT({"text": "Half", "status": 401, "error": "Bad key"}));
    ENDS(start(session, "Go"), MIDRUN_AUTHENTICATION, "/messages/1/content/0/text", "\"Half\"");
    CONTAINS(midrun_error_message(), "Bad key");
    midrun_session_free(session);
}

TEST(readers_and_settings_work_and_outlast_close) {
    midrun_session *session = open_session(SCRIPT());
    midrun_future *future;
    midrun_value *state, *usage, *stats, *last, *id;
    OK(midrun_session_set_model(session, JSON({"replies": [{"text": "Hi.", "usage": {"input": 7, "output": 2}}]})));
    OK(midrun_session_set_thinking_level(session, "high"));
    OK(midrun_session_set_follow_up_mode(session, "all"));
    OK(midrun_session_send_message(session, STR("Built"), JSON({"triggerTurn": true}), &id));
    OK(midrun_session_wait(session));
    OK(midrun_session_request(session, JSON({"id": 5, "type": "fly"}), &future));
    ENDS(future, MIDRUN_OK, "/code", "\"unknown_command\"");
    OK(midrun_session_close(session, &future));
    ENDS(future, MIDRUN_OK, "/unfinishedHandlers", "0");
    GIVES(MIDRUN_CLOSED, midrun_session_steer(session, STR("Late"), NONE, NULL));
    EQUAL(transcript(session), "Built|Hi.");
    OK(midrun_session_state(session, &state));
    OK(midrun_session_usage(session, &usage));
    OK(midrun_session_stats(session, &stats));
    OK(midrun_session_last_assistant_text(session, &last));
    midrun_session_free(session);
    CHECK(midrun_value_is(state, "/thinkingLevel", "high") && midrun_value_is(state, "/followUpMode", "all"));
    CHECK(midrun_value_number(usage, "/input") == 7 && midrun_value_number(stats, "/tokens/total") == 9);
    CHECK(midrun_value_is(last, "/text", "Hi.") && midrun_value_text(id, "").length > 0);
    midrun_value *values[] = {state, usage, stats, last, id};
    for (int at = 0; at < 5; at++) midrun_value_free(values[at]);
}

TEST(a_conversation_is_compacted_and_renewed) {
    midrun_session *session = open_session(JSON({
        "model": {"replies": ["First answer.", "Second answer.", "In short."]}, "compaction": {"keepRecentTokens": 1}
    }));
    ENDS(start(session, "First question"), MIDRUN_OK, NULL, NULL);
    ENDS(start(session, "Second question"), MIDRUN_OK, NULL, NULL);
    midrun_future *future;
    OK(midrun_session_compact(session, STR("Be brief"), &future));
    ENDS(future, MIDRUN_OK, "/summary", "\"In short.\"");
    OK(midrun_session_steer(session, STR("Left"), NONE, NULL));
    OK(midrun_session_new_session(session, &future));
    ENDS(future, MIDRUN_OK, "/steering", "[\"Left\"]");
    EQUAL(transcript(session), "");
    midrun_session_free(session);
}

TEST(a_session_file_has_one_opener_and_keeps_the_queue) {
    char path[] = "/tmp/midrun-c-XXXXXX";
    close(mkstemp(path));
    midrun_value *options, *cleared;
    OK(midrun_value_new(SCRIPT("Hi."), &options));
    OK(midrun_value_set_text(options, "/sessionFile", STR(path)));
    midrun_session *session = open_session(midrun_value_json(options, "")), *second;
    ENDS(start(session, "Hello"), MIDRUN_OK, NULL, NULL);
    OK(midrun_session_steer(session, STR("Waiting"), NONE, NULL));
    FAILS(MIDRUN_FILE_IN_USE, "in use", midrun_session_new(midrun_value_json(options, ""), &second));
    midrun_session_free(session);
    session = open_session(midrun_value_json(options, ""));
    EQUAL(transcript(session), "Hello|Hi.");
    OK(midrun_session_clear_queue(session, &cleared));
    EQUAL(JSON_AT(cleared, "/steering"), "[\"Waiting\"]");
    midrun_session_free(session);
    midrun_value_free(cleared);
    midrun_value_free(options);
    unlink(path);
}

TEST(structured_output_is_validated) {
    midrun_session *session = open_session(SCRIPT(
        {"toolCalls": [{"name": "final_result", "arguments": {"count": "many"}}]},
        {"toolCalls": [{"name": "final_result", "arguments": {"count": 3}}]}));
    midrun_future *run;
    OK(midrun_session_prompt(session, STR("Count"), JSON({
        "output": {"schema": {"type": "object", "properties": {"count": {"type": "integer"}}}}
    }), &run));
    ENDS(run, MIDRUN_OK, "/output", "{\"count\":3}");
    midrun_session_free(session);
}

enum { THREADS = 8, EACH = 50 };

static void *steer_many(void *session) {
    for (int sent = 0; sent < EACH; sent++) {
        OK(midrun_session_submit(session, STR("More"), JSON({"streamingBehavior": "steer"}), NULL));
    }
    return NULL;
}

static void say_ok(void *data, const midrun_value *request, const midrun_call *call) {
    OK(midrun_call_update(call, STR("ok")));
}

TEST(eight_threads_lose_no_message) {
    midrun_session *session = open_session(JSON({"model": {"replies": []}, "steeringMode": "all"}));
    OK(midrun_session_set_model_function(session, NONE, say_ok, NULL, NULL));
    pthread_t threads[THREADS];
    for (int at = 0; at < THREADS; at++) pthread_create(&threads[at], NULL, steer_many, session);
    for (int at = 0; at < THREADS; at++) pthread_join(threads[at], NULL);
    OK(midrun_session_wait(session));
    midrun_value *stats;
    OK(midrun_session_stats(session, &stats));
    CHECK(midrun_value_number(stats, "/userMessages") == THREADS * EACH);
    midrun_value_free(stats);
    midrun_session_free(session);
}
