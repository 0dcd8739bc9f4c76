// What the model is shown, rewinding and forking, and budgets.

#include "support.h"

static midrun_session *session;
static counter ran, destroyed;

// Replies with the JSON at that pointer of the request.
static void mirror(void *pointer, const midrun_value *request, const midrun_call *call) {
    midrun_call_update(call, midrun_value_json(request, pointer));
}

static void check_sees(const char *pointer, const char *expected) {
    OK(midrun_session_set_model_function(session, NONE, mirror, (void *)pointer, NULL));
    midrun_future *run = start(session, "Go");
    const midrun_value *outcome;
    OK(midrun_future_wait(run, MIDRUN_FOREVER, &outcome));
    EQUAL(TEXT_AT(outcome, "/text"), expected);
    midrun_future_free(run);
}

TEST(settings_and_handlers_shape_the_next_request) {
    uint64_t handler;
    session = open_session(SCRIPT());
    OK(midrun_session_add_tool(session, JSON({"name": "work"}), count_calls, &ran, NULL));
    OK(midrun_session_remove_tool(session, "work"));
    FAILS(MIDRUN_INVALID_INPUT, "nothing", midrun_session_remove_tool(session, "nothing"));
    check_sees("/tools", "[]");
    OK(midrun_session_set_system_prompt(session, STR("Be brief.")));
    OK(midrun_session_on(session, "before_request", answer_with, "{\"systemPrompt\": \"Be kind.\"}", NULL, &handler));
    check_sees("/systemPrompt", "\"Be kind.\"");
    OK(midrun_session_unsubscribe(session, handler));
    check_sees("/systemPrompt", "\"Be brief.\"");
    char *trimmed = "{\"messages\": [{\"role\": \"user\", \"content\": \"Only this\"}]}";
    OK(midrun_session_on(session, "context", answer_with, trimmed, NULL, NULL));
    check_sees("/messages/0/content/0/text", "\"Only this\"");
    midrun_session_free(session);
}

TEST(a_result_may_end_the_run) {
    session = open_session(SCRIPT({"toolCalls": [{"name": "finish"}]}, "Never asked for."));
    char *result = "{\"content\": \"Filed.\", \"terminate\": true}";
    OK(midrun_session_add_tool(session, JSON({"name": "finish"}), answer_with, result, NULL));
    ENDS(start(session, "Go"), MIDRUN_OK, "/stopReason", "\"stop\"");
    EQUAL(transcript(session), "Go||Filed.");
    midrun_session_free(session);
}

TEST(a_rewind_hands_the_message_back_with_its_documents) {
    midrun_future *run;
    midrun_value *message;
    session = open_session(SCRIPT("One.", "Two.", {"hang": true}));
    ENDS(start(session, "First"), MIDRUN_OK, NULL, NULL);
    midrun_text options = JSON({"messageId": "m", "documents": [{"data": "aGk=", "mimeType": "text/csv", "name": "a"}]});
    OK(midrun_session_prompt(session, STR("Second"), options, &run));
    ENDS(run, MIDRUN_OK, "/text", "\"Two.\"");
    FAILS(MIDRUN_INVALID_INPUT, "other", midrun_session_rewind(session, STR("other"), NULL));
    OK(midrun_session_rewind(session, STR("m"), &message));
    CHECK(midrun_value_is(message, "/text", "Second") && midrun_value_is(message, "/documents/0/name", "a"));
    midrun_value_free(message);
    EQUAL(transcript(session), "First|One.");

    OK(midrun_session_submit(session, STR("Third"), JSON({"messageId": "n"}), NULL));
    GIVES(MIDRUN_BUSY, midrun_session_rewind(session, STR("n"), NULL));
    midrun_session_free(session);
}

TEST(a_fork_keeps_what_it_inherited_when_its_original_is_freed) {
    midrun_session *fork, *second;
    midrun_future *run;
    uint64_t gate;
    counter listeners = 0;
    session = open_session(SCRIPT("One."));
    OK(midrun_session_add_tool(session, JSON({"name": "work"}), count_calls, &ran, NULL));
    OK(midrun_session_add_tool(session, JSON({"name": "unused"}), count_calls, &destroyed, bump));
    OK(midrun_session_on(session, "tool_call", answer_with, "{\"block\": true}", NULL, &gate));
    OK(midrun_session_subscribe(session, 0, count_deltas, &listeners, bump, NULL));
    OK(midrun_session_prompt(session, STR("First"), JSON({"messageId": "m"}), &run));
    ENDS(run, MIDRUN_OK, NULL, NULL);

    FAILS(MIDRUN_INVALID_INPUT, "other", midrun_session_fork(session, STR("other"), NONE, NULL, 0, &fork));
    FAILS(MIDRUN_INVALID_OPTIONS, "modle", midrun_session_fork(session, NONE, JSON({"modle": 1}), NULL, 0, &fork));
    OK(midrun_session_fork(session, STR("m"), SCRIPT({"toolCalls": [{"name": "work"}]}, "Blocked."), NULL, 0, &fork));
    EQUAL(transcript(fork), "First");
    EQUAL(transcript(session), "First|One.");
    OK(midrun_session_unsubscribe(session, gate));
    listeners = 0;
    midrun_session_free(session);
    CHECK(listeners == 1 && destroyed == 0);

    ENDS(start(fork, "Go"), MIDRUN_OK, "/text", "\"Blocked.\"");
    CHECK(ran == 0);
    OK(midrun_session_fork(fork, NONE, NONE, NULL, 0, &second));
    midrun_session_free(fork);
    CHECK(destroyed == 0);
    midrun_session_free(second);
    CHECK(destroyed == 1);
}

TEST(a_fork_runs_the_tools_of_an_original_that_is_gone) {
    midrun_session *fork;
    session = open_session(SCRIPT());
    OK(midrun_session_add_tool(session, JSON({"name": "work"}), count_calls, &ran, NULL));
    OK(midrun_session_fork(session, NONE, SCRIPT({"toolCalls": [{"name": "work"}]}, "Done."), NULL, 0, &fork));
    midrun_session_free(session);
    ENDS(start(fork, "Go"), MIDRUN_OK, "/text", "\"Done.\"");
    CHECK(ran == 1);
    midrun_session_free(fork);
}

TEST(a_spent_budget_stops_the_run_until_it_is_raised) {
    midrun_future *run;
    session = open_session(JSON({"budget": {"tokens": 10}, "model": {"replies": [
        {"text": "One.", "usage": {"input": 8, "output": 8}}, "Two."
    ]}}));
    ENDS(start(session, "First"), MIDRUN_OK, NULL, NULL);
    ENDS(start(session, "Second"), MIDRUN_BUDGET_EXCEEDED, NULL, NULL);
    FAILS(MIDRUN_INVALID_OPTIONS, "token", midrun_session_set_budget(session, JSON({"token": 100})));
    OK(midrun_session_set_budget(session, JSON({"tokens": 100})));
    OK(midrun_session_resume(session, &run));
    ENDS(run, MIDRUN_OK, "/text", "\"Two.\"");
    midrun_session_free(session);
}

static void no_key(void *data, const midrun_value *input, const midrun_call *call) {
    midrun_call_fail(call, STR("The vault is sealed"));
}

TEST(a_key_function_is_asked_before_anything_is_sent) {
    midrun_attachment key = {"/model/apiKey", no_key, NULL, NULL};
    midrun_text options = JSON({"model": {"api": "openai-completions", "id": "m", "baseUrl": "http://127.0.0.1:9/v1"},
                                "retry": {"enabled": false}});
    OK(midrun_session_new_with(options, NULL, &key, 1, &session));
    midrun_future *run = start(session, "Go");
    CHECK(midrun_future_wait(run, MIDRUN_FOREVER, NULL) != MIDRUN_OK);
    CONTAINS(midrun_error_message(), "The vault is sealed");
    midrun_future_free(run);
    midrun_session_free(session);
}

TEST(the_catalogue_names_models_as_the_option_takes_them) {
    midrun_value *models;
    OK(midrun_models(&models));
    char name[200];
    snprintf(name, sizeof name, "%s/%s", TEXT_AT(models, "/0/provider"), TEXT_AT(models, "/0/id"));
    EQUAL(TEXT_AT(models, "/0/name"), name);
    CHECK(midrun_value_number(models, "/0/contextWindow") > 0);
    midrun_value_free(models);
}
