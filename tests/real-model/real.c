// Runs the C library against a real model, over both APIs. MIDRUN_REAL_URL is the root of what `serve` started.

#include <midrun.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition) check(condition, #condition, NULL)
#define OK(call) CHECK((call) == MIDRUN_OK)

static midrun_session *session;

static void check(bool holds, const char *what, const midrun_value *outcome) {
    if (holds) return;
    fprintf(stderr, "failed: %s\n%s\n", what, outcome ? midrun_value_json(outcome, "").data : midrun_error_message());
    exit(1);
}

static void open_session(const char *api, const char *root, const char *path) {
    char url[512];
    snprintf(url, sizeof url, "%s%s", root, path);
    midrun_value *options;
    OK(midrun_value_new(MIDRUN_JSON({
        "model": {"id": "smol", "temperature": 0, "maxTokens": 200}, "maxTurns": 6, "retry": {"baseDelayMs": 100}
    }), &options));
    OK(midrun_value_set_text(options, "/model/api", midrun_str(api)));
    OK(midrun_value_set_text(options, "/model/baseUrl", midrun_str(url)));
    OK(midrun_session_new(midrun_value_json(options, ""), &session));
    midrun_value_free(options);
}

static void add(void *calls, const midrun_value *arguments, const midrun_call *call) {
    if (++*(atomic_int *)calls == 1) OK(midrun_session_steer(session, midrun_str("Add 5 and 8."), MIDRUN_NONE, NULL));
    char sum[32];
    snprintf(sum, sizeof sum, "%g", midrun_value_number(arguments, "/a") + midrun_value_number(arguments, "/b"));
    OK(midrun_call_return(call, midrun_str(sum)));
}

static void call_and_steer(void) {
    atomic_int calls = 0;
    OK(midrun_session_add_tool(session, MIDRUN_JSON({
        "name": "add", "description": "Add two numbers.",
        "parameters": {"properties": {"a": {"type": "integer"}, "b": {"type": "integer"}}, "required": ["a", "b"]}
    }), add, &calls, NULL));
    midrun_future *run;
    const midrun_value *outcome;
    OK(midrun_session_prompt(session, midrun_str("Add 12 and 30."), MIDRUN_NONE, &run));
    OK(midrun_future_wait(run, MIDRUN_FOREVER, &outcome));
    check(midrun_value_is(outcome, "/messages/2/content/0/text", "42"), "the first sum", outcome);
    check(midrun_value_is(outcome, "/messages/3/content/0/text", "Add 5 and 8."), "the steer follows it", outcome);
    check(midrun_value_is(outcome, "/messages/5/content/0/text", "13"), "the steered sum", outcome);
    midrun_future_free(run);
    midrun_session_free(session);
}

static void abort_on_text(void *data, const midrun_value *event) {
    (void)data;
    if (midrun_text_delta(event).length > 0) OK(midrun_session_abort(session, false, NULL));
}

static void abort_in_mid_stream(void) {
    OK(midrun_session_subscribe(session, MIDRUN_SUBSCRIBE_WAIT, abort_on_text, NULL, NULL, NULL));
    midrun_future *run;
    const midrun_value *outcome;
    OK(midrun_session_prompt(session, midrun_str("Tell me a long story about the sea."), MIDRUN_NONE, &run));
    OK(midrun_future_wait(run, MIDRUN_FOREVER, &outcome));
    check(midrun_value_is(outcome, "/stopReason", "aborted"), "the reply was aborted", outcome);
    check(midrun_value_text(outcome, "/messages/1/content/0/text").length > 0, "its text is kept", outcome);
    midrun_future_free(run);
    midrun_session_free(session);
}

int main(void) {
    const char *root = getenv("MIDRUN_REAL_URL");
    check(root != NULL, "MIDRUN_REAL_URL is set", NULL);
    const char *apis[][2] = {{"openai-completions", "/v1"}, {"anthropic-messages", ""}, {"openai-responses", "/v1"}};
    for (int at = 0; at < 3; at++) {
        open_session(apis[at][0], root, apis[at][1]);
        call_and_steer();
        open_session(apis[at][0], root, apis[at][1]);
        abort_in_mid_stream();
        printf("C, %s: call, steer and abort passed\n", apis[at][0]);
    }
}
