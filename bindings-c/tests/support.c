#include "support.h"

void fail(const char *file, int line, const char *what, const char *detail) {
    fprintf(stderr, "%s:%d: %s\n    %s\n", file, line, what, detail);
    _exit(1);
}

void check_text(const char *file, int line, const char *text, const char *expected, bool whole) {
    if (!text || (whole ? strcmp(text, expected) != 0 : !strstr(text, expected))) {
        fprintf(stderr, "expected %s\n", expected);
        fail(file, line, "got", text ? text : "NULL");
    }
}

static pthread_mutex_t counters = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t bumped = PTHREAD_COND_INITIALIZER;

void bump(void *count) {
    pthread_mutex_lock(&counters);
    ++*(counter *)count;
    pthread_cond_broadcast(&bumped);
    pthread_mutex_unlock(&counters);
}

void await(counter *count, int at_least) {
    pthread_mutex_lock(&counters);
    while (*count < at_least) pthread_cond_wait(&bumped, &counters);
    pthread_mutex_unlock(&counters);
}

midrun_session *open_session(midrun_text options) {
    midrun_session *session;
    OK(midrun_session_new(options, &session));
    return session;
}

midrun_future *start(const midrun_session *session, const char *text) {
    midrun_future *run;
    OK(midrun_session_prompt(session, STR(text), NONE, &run));
    return run;
}

void check_end(const char *file, int line, midrun_future *future, midrun_status status, const char *pointer,
               const char *json) {
    const midrun_value *value;
    if (midrun_future_wait(future, MIDRUN_FOREVER, &value) != status) {
        fail(file, line, "it ended with another status", midrun_error_message());
    }
    if (pointer) check_text(file, line, JSON_AT(value, pointer), json, true);
    midrun_future_free(future);
}

const char *transcript(const midrun_session *session) {
    static _Thread_local char joined[4096];
    midrun_value *messages;
    OK(midrun_session_messages(session, &messages));
    size_t used = 0;
    joined[0] = 0;
    for (size_t at = 0; at < midrun_value_count(messages, "") && used < sizeof joined; at++) {
        char whole[64], first[64];
        snprintf(whole, sizeof whole, "/%zu/content", at);
        snprintf(first, sizeof first, "/%zu/content/0/text", at);
        const char *text = TEXT_AT(messages, whole) ? TEXT_AT(messages, whole) : TEXT_AT(messages, first);
        used += (size_t)snprintf(joined + used, sizeof joined - used, "%s%s", at ? "|" : "", text ? text : "");
    }
    midrun_value_free(messages);
    return joined;
}

void gated_tool(void *data, const midrun_value *input, const midrun_call *call) {
    gate *own = data;
    bump(&own->started);
    await(&own->released, 1);
    OK(midrun_call_return(call, STR("through")));
}

void until_cancelled(void *count, const midrun_value *input, const midrun_call *call) {
    midrun_future *cancelled;
    OK(midrun_call_cancelled(call, &cancelled));
    bump(count);
    ENDS(cancelled, MIDRUN_OK, "", "true");
    CHECK(midrun_call_is_cancelled(call));
    bump(count);
}

void answer_with(void *json, const midrun_value *input, const midrun_call *call) {
    midrun_call_return_json(call, STR(json));
}

void count_deltas(void *count, const midrun_value *event) {
    if (midrun_text_delta(event).length > 0) bump(count);
}

void count_calls(void *count, const midrun_value *input, const midrun_call *call) {
    bump(count);
}
