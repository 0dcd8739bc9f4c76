// Reading and building JSON, and arguments that are no good.

#include "support.h"

TEST(values_are_read_by_pointer) {
    midrun_value *value;
    OK(midrun_value_new(JSON({"a": [1.5, true, "x\u0000y"], "b/c": "\ud83d"}), &value));
    CHECK(midrun_value_count(value, "/a") == 3 && midrun_value_number(value, "/a/0") == 1.5);
    CHECK(midrun_value_bool(value, "/a/1") && !midrun_value_bool(value, "/a/0"));
    midrun_text text = midrun_value_text(value, "/a/2");
    EQUAL(TEXT_AT(value, "/b~1c"), "\xef\xbf\xbd");
    EQUAL(JSON_AT(value, "/a/1"), "true");
    CHECK(text.length == 3 && memcmp(text.data, "x\0y", 4) == 0);
    CHECK(!TEXT_AT(value, "/a/0") && !JSON_AT(value, "/none") && !JSON_AT(value, NULL) && !JSON_AT(value, "\xff"));
    CHECK(!midrun_value_is(value, "/a/2", "x") && !midrun_value_is(NULL, "", "") && !TEXT_AT(NULL, ""));
    EQUAL(midrun_text_delta(NULL).data, "");
    midrun_value_free(value);
}

TEST(values_are_built_by_pointer) {
    midrun_value *value;
    OK(midrun_value_new(STR("\xef\xbb\xbf{\"old\": 1}\r\n"), &value));
    OK(midrun_value_set_text(value, "/a/list/-", STR("say \"hi\"")));
    OK(midrun_value_set_json(value, "/a/list/-", midrun_value_json(value, "/old")));
    OK(midrun_value_set_json(value, "/old", NONE));
    FAILS(MIDRUN_INVALID_INPUT, "nowhere", midrun_value_set_text(value, "/a/list/7", STR("")));
    FAILS(MIDRUN_INVALID_INPUT, "nowhere", midrun_value_set_text(value, "a", STR("")));
    EQUAL(JSON_AT(value, ""), "{\"a\":{\"list\":[\"say \\\"hi\\\"\",1]}}");
    midrun_value_free(value);
    char deep[1000];
    memset(deep, '[', sizeof deep);
    FAILS(MIDRUN_INVALID_INPUT, "nesting", midrun_value_new((midrun_text){deep, sizeof deep}, &value));
    CHECK(!value);
}

static void echo(void *data, const midrun_value *input, const midrun_call *call) {
    OK(midrun_call_return(call, midrun_value_text(input, "/text")));
}

TEST(nul_passes_through) {
    midrun_session *session =
        open_session(SCRIPT({"toolCalls": [{"name": "echo", "arguments": {"text": "c\u0000d"}}]}, "Done."));
    OK(midrun_session_add_tool(session, JSON({"name": "echo"}), echo, NULL, NULL));
    OK(midrun_session_submit(session, (midrun_text){"a\0b and more", 3}, NONE, NULL));
    OK(midrun_session_wait(session));
    midrun_value *messages;
    OK(midrun_session_messages(session, &messages));
    CONTAINS(JSON_AT(messages, "/0/content"), "\"a\\u0000b\"");
    CONTAINS(JSON_AT(messages, "/2/content"), "\"c\\u0000d\"");
    midrun_value_free(messages);
    midrun_session_free(session);
}

#define REFUSED(call) GIVES(MIDRUN_INVALID_INPUT, call)

static void try_every_text(const midrun_session *session, const midrun_supervisor *supervisor,
                           const midrun_agent *agent, const char *name) {
    midrun_text bad = STR(name), good = STR("good");
    midrun_value *value;
    midrun_agent *other;
    REFUSED(midrun_session_submit(session, bad, NONE, NULL));
    REFUSED(midrun_session_prompt(session, bad, NONE, NULL));
    REFUSED(midrun_session_steer(session, bad, NONE, NULL));
    REFUSED(midrun_session_follow_up(session, bad, NONE, NULL));
    REFUSED(midrun_session_send_message(session, bad, NONE, NULL));
    REFUSED(midrun_session_request(session, bad, NULL));
    REFUSED(midrun_session_edit_queued(session, bad, good));
    REFUSED(midrun_session_edit_queued(session, good, bad));
    REFUSED(midrun_session_move_queued(session, bad, "steering", 0));
    REFUSED(midrun_session_move_queued(session, good, name, 0));
    REFUSED(midrun_session_withdraw_queued(session, bad, NULL));
    REFUSED(midrun_session_set_steering_mode(session, name));
    REFUSED(midrun_session_set_follow_up_mode(session, name));
    REFUSED(midrun_session_set_thinking_level(session, name));
    REFUSED(midrun_session_set_model(session, bad));
    REFUSED(midrun_session_on(session, name, echo, NULL, NULL, NULL));
    REFUSED(midrun_session_register_command(session, name, NONE, echo, NULL, NULL, NULL));
    REFUSED(midrun_supervisor_spawn(supervisor, name, good, NONE, NULL));
    REFUSED(midrun_supervisor_spawn(supervisor, "one", bad, NONE, NULL));
    REFUSED(midrun_supervisor_agent(supervisor, bad, &other));
    REFUSED(midrun_agent_steer(agent, bad));
    REFUSED(midrun_agent_resume(agent, bad, false));
    REFUSED(midrun_value_new(bad, &value));
}

TEST(null_and_invalid_text_are_errors) {
    midrun_session *session = open_session(SCRIPT()), *other;
    midrun_supervisor *supervisor;
    midrun_agent *agent;
    OK(midrun_supervisor_new(JSON({"model": {"replies": ["Done."]}, "agents": {"one": {}}}), NULL, 0, &supervisor));
    OK(midrun_supervisor_spawn(supervisor, "one", STR("Go"), NONE, &agent));
    try_every_text(session, supervisor, agent, NULL);
    try_every_text(session, supervisor, agent, "\xff");
    CONTAINS(midrun_error_message(), "not UTF-8");
    EQUAL(midrun_error_code(), "invalid_input");
    REFUSED(midrun_session_compact(session, STR("\xff"), NULL));
    REFUSED(midrun_session_steer(session, (midrun_text){NULL, 3}, NONE, NULL));
    REFUSED(midrun_session_steer(session, (midrun_text){"a", (size_t)-1}, NONE, NULL));
    GIVES(MIDRUN_INVALID_OPTIONS, midrun_session_new(STR("\xff"), &other));
    GIVES(MIDRUN_INVALID_OPTIONS, midrun_session_add_tool(session, STR("\xff"), echo, NULL, NULL));
    FAILS(MIDRUN_INVALID_OPTIONS, "messageID", midrun_session_steer(session, STR("a"), JSON({"messageID": "1"}), NULL));
    REFUSED(midrun_session_subscribe(session, 0, NULL, NULL, NULL, NULL));
    REFUSED(midrun_session_subscribe(session, 4, count_deltas, NULL, NULL, NULL));
    REFUSED(midrun_session_state(session, NULL));
    REFUSED(midrun_session_dispatch(session));
    EQUAL(transcript(session), "");
    midrun_agent_free(agent);
    midrun_supervisor_free(supervisor);
    midrun_session_free(session);
}

TEST(null_handles_are_errors_and_free_nothing) {
    midrun_value *value;
    midrun_future *future;
    midrun_session *session;
    FAILS(MIDRUN_INVALID_INPUT, "session is NULL", midrun_session_steer(NULL, STR("a"), NONE, NULL));
    REFUSED(midrun_session_new(SCRIPT(), NULL));
    REFUSED(midrun_session_new_with(SCRIPT(), NULL, NULL, 1, &session));
    REFUSED(midrun_session_wait(NULL));
    REFUSED(midrun_session_messages(NULL, &value));
    REFUSED(midrun_supervisor_records(NULL, &value));
    REFUSED(midrun_agent_result(NULL, &future));
    REFUSED(midrun_future_wait(NULL, 0, NULL));
    REFUSED(midrun_events_next(NULL, 0, &value));
    REFUSED(midrun_call_return(NULL, STR("")));
    CHECK(!value && !future && !session && !midrun_call_keep(NULL) && !midrun_agent_id(NULL).data);
    midrun_session_free(NULL);
    midrun_supervisor_free(NULL);
    midrun_agent_free(NULL);
    midrun_future_free(NULL);
    midrun_events_free(NULL);
    midrun_call_free(NULL);
    midrun_value_free(NULL);
}

TEST(integers_are_exact_or_an_error) {
    midrun_value *value;
    int64_t integer;
    uint64_t natural;
    OK(midrun_value_new(JSON([9007199254740993, -3, 3.0, 3.5, 18446744073709551615, "3", 1e300]), &value));
    OK(midrun_value_int(value, "/0", &integer));
    CHECK(integer == INT64_C(9007199254740993));
    CHECK(midrun_value_int(value, "/1", &integer) == MIDRUN_OK && integer == -3);
    CHECK(midrun_value_int(value, "/2", &integer) == MIDRUN_OK && integer == 3);
    CHECK(midrun_value_uint(value, "/4", &natural) == MIDRUN_OK && natural == UINT64_MAX);
    const char *unfit[] = {"/3", "/4", "/5", "/6", "/7"};
    for (size_t at = 0; at < sizeof unfit / sizeof *unfit; at++) {
        FAILS(MIDRUN_INVALID_INPUT, unfit[at], midrun_value_int(value, unfit[at], &integer));
        CHECK(integer == 0);
    }
    GIVES(MIDRUN_INVALID_INPUT, midrun_value_uint(value, "/1", &natural));
    midrun_value_free(value);
}

TEST(the_library_and_its_header_have_one_version) {
    EQUAL(midrun_version(), MIDRUN_VERSION);
}

TEST(nothing_that_is_passed_is_skipped) {
    static counter unused;
    midrun_session *session = open_session(SCRIPT()), *other;
    FAILS(MIDRUN_INVALID_INPUT, "requiresApproval",
          midrun_session_add_tool(session, JSON({"name": "a", "requiresApproval": true}), count_calls, &unused, NULL));
    FAILS(MIDRUN_INVALID_OPTIONS, "needsApproval",
          midrun_session_add_tool(session, JSON({"name": "a", "needsApproval": 1}), count_calls, &unused, NULL));
    FAILS(MIDRUN_INVALID_OPTIONS, "prepare",
          midrun_session_add_tool(session, JSON({"name": "a", "prepare": true}), count_calls, &unused, NULL));
    FAILS(MIDRUN_INVALID_OPTIONS, "callback", midrun_session_set_model(session, JSON({"callback": 1})));
    FAILS(MIDRUN_INVALID_OPTIONS, "`text`", midrun_session_send_message(session, STR("A"), JSON({"text": "B"}), NULL));
    midrun_attachment twice[] = {{"/model", count_calls, &unused, NULL}, {"/model", count_calls, &unused, NULL}};
    FAILS(MIDRUN_INVALID_OPTIONS, "/model", midrun_session_new_with(NONE, NULL, twice, 2, &other));
    midrun_session_free(session);
}

TEST(a_withdrawn_message_brings_its_images_back) {
    midrun_session *session = open_session(SCRIPT());
    midrun_text options = JSON({"messageId": "m", "images": [{"data": "aGk=", "mimeType": "image/png"}]});
    OK(midrun_session_steer(session, STR("Look"), options, NULL));
    midrun_value *withdrawn;
    OK(midrun_session_withdraw_queued(session, STR("m"), &withdrawn));
    EQUAL(JSON_AT(withdrawn, "/images"), "[{\"type\":\"image\",\"data\":\"aGk=\",\"mimeType\":\"image/png\"}]");
    midrun_value_free(withdrawn);
    midrun_session_free(session);
}
