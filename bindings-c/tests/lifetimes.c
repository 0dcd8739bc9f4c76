// Destructors, freeing, and calls from inside callbacks.

#include "support.h"

static midrun_session *session;
static counter destroyed;

TEST(a_destructor_runs_once_however_its_function_ends) {
    uint64_t listener;
    midrun_session *other;
    session = open_session(SCRIPT());
    CHECK(midrun_session_subscribe(NULL, 0, count_deltas, &destroyed, bump, NULL) && destroyed == 1);
    CHECK(midrun_session_on(session, "input", NULL, &destroyed, bump, NULL) && destroyed == 2);
    CHECK(midrun_session_add_tool(session, JSON({"name": "no spaces"}), count_calls, &destroyed, bump));
    await(&destroyed, 3);
    midrun_attachment functions[] = {{"/model", count_calls, &destroyed, bump},
                                     {"nowhere", count_calls, &destroyed, bump},
                                     {"/setup", count_calls, &destroyed, bump}};
    CHECK(midrun_session_new_with(NONE, NULL, functions, 3, &other) && destroyed == 6);

    OK(midrun_session_subscribe(session, 0, count_deltas, &destroyed, bump, &listener));
    OK(midrun_session_unsubscribe(session, listener));
    OK(midrun_session_unsubscribe(session, listener));
    await(&destroyed, 7);
    OK(midrun_session_set_model_function(session, NONE, count_calls, &destroyed, bump));
    OK(midrun_session_set_model_function(session, NONE, count_calls, &destroyed, bump));
    await(&destroyed, 8);
    OK(midrun_session_add_tool(session, JSON({"name": "work"}), count_calls, &destroyed, bump));
    CHECK(destroyed == 8);
    midrun_session_free(session);
    CHECK(destroyed == 10);
}

static void *free_session(void *freed) {
    midrun_session_free(session);
    bump(freed);
    return NULL;
}

static void destroy_gate(void *data) {
    CHECK(((gate *)data)->released == 1);
    bump(&destroyed);
}

TEST(free_waits_for_a_callback_that_is_running) {
    gate tool = {0};
    counter freed = 0;
    session = open_session(JSON({"abortGraceMs": 1, "model": {"replies": [{"toolCalls": [{"name": "wait"}]}]}}));
    OK(midrun_session_add_tool(session, JSON({"name": "wait"}), gated_tool, &tool, destroy_gate));
    midrun_future *run = start(session, "Go");
    await(&tool.started, 1);
    pthread_t thread;
    pthread_create(&thread, NULL, free_session, &freed);
    ENDS(run, MIDRUN_OK, "/stopReason", "\"aborted\"");
    CHECK(freed == 0 && destroyed == 0);
    bump(&tool.released);
    pthread_join(thread, NULL);
    CHECK(destroyed == 1);
}

// ---- One action, from each kind of callback

enum kind { LISTENER, AWAITED_LISTENER, TOOL, HANDLER, INPUT_HANDLER, COMMAND, MODEL, DONE, KINDS };
static enum kind kind;
static void (*action)(void);
static counter entered, acted, ready;
static midrun_future *run;

static void act(void) {
    if (entered++ > 0) return;
    if (kind != INPUT_HANDLER && kind != COMMAND) await(&ready, 1);
    action();
    CHECK(destroyed == 0);
    bump(&acted);
}

static void act_on_event(void *data, const midrun_value *event) { act(); }
static void act_on_call(void *data, const midrun_value *input, const midrun_call *call) { act(); }
static void act_when_done(void *data, midrun_status status, const midrun_value *value) { act(); }

static void act_from_callback(void) {
    entered = acted = ready = destroyed = 0;
    session = open_session(SCRIPT({"toolCalls": [{"name": "work"}]}, "Done."));
    void *data = &destroyed;
    if (kind <= AWAITED_LISTENER) OK(midrun_session_subscribe(session, kind, act_on_event, data, bump, NULL));
    if (kind == TOOL) OK(midrun_session_add_tool(session, JSON({"name": "work"}), act_on_call, data, bump));
    if (kind == HANDLER) OK(midrun_session_on(session, "turn_end", act_on_call, data, bump, NULL));
    if (kind == INPUT_HANDLER) OK(midrun_session_on(session, "input", act_on_call, data, bump, NULL));
    if (kind == COMMAND) OK(midrun_session_register_command(session, "go", NONE, act_on_call, data, bump, NULL));
    if (kind == MODEL) OK(midrun_session_set_model_function(session, NONE, act_on_call, data, bump));
    midrun_session_prompt(session, STR("/go"), NONE, &run);
    if (kind == DONE) OK(midrun_future_then(run, act_when_done, data, bump));
    bump(&ready);
    await(&acted, 1);
    midrun_future_free(run);
}

static void free_now(void) {
    midrun_session_free(session);
}

TEST(a_session_is_freed_from_each_kind_of_callback) {
    action = free_now;
    for (kind = 0; kind < KINDS; kind++) {
        act_from_callback();
        await(&destroyed, 1);
        CHECK(entered == 1);
    }
}

#define ANSWERS(call) CHECK((call) != MIDRUN_INTERNAL)

static void call_everything(void) {
    static counter unused;
    midrun_status (*const readers[])(const midrun_session *, midrun_value **) = {
        midrun_session_messages, midrun_session_state, midrun_session_queue, midrun_session_usage,
        midrun_session_stats, midrun_session_last_assistant_text, midrun_session_clear_queue};
    for (size_t at = 0; at < sizeof readers / sizeof *readers; at++) {
        midrun_value *value;
        OK(readers[at](session, &value));
        midrun_value_free(value);
    }
    if (kind <= HANDLER) {
        GIVES(MIDRUN_WOULD_DEADLOCK, midrun_session_wait(session));
        GIVES(MIDRUN_WOULD_DEADLOCK, midrun_future_wait(run, MIDRUN_FOREVER, NULL));
    }
    if (kind == MODEL) GIVES(MIDRUN_WOULD_DEADLOCK, midrun_session_wait(session));
    if (kind == TOOL) GIVES(MIDRUN_WOULD_DEADLOCK, midrun_session_prompt(session, STR("Inner"), NONE, NULL));
    uint64_t listener;
    OK(midrun_session_subscribe(session, 0, count_deltas, &unused, NULL, &listener));
    OK(midrun_session_unsubscribe(session, listener));
    OK(midrun_session_add_tool(session, JSON({"name": "other"}), count_calls, &unused, NULL));
    OK(midrun_session_on(session, "turn_end", count_calls, &unused, NULL, NULL));
    OK(midrun_session_steer(session, STR("A"), JSON({"messageId": "a"}), NULL));
    OK(midrun_session_follow_up(session, STR("B"), NONE, NULL));
    ANSWERS(midrun_session_edit_queued(session, STR("a"), STR("A2")));
    ANSWERS(midrun_session_move_queued(session, STR("a"), "followUp", 0));
    ANSWERS(midrun_session_withdraw_queued(session, STR("a"), NULL));
    OK(midrun_session_send_message(session, STR("Notice"), NONE, NULL));
    OK(midrun_session_set_steering_mode(session, "all"));
    OK(midrun_session_request(session, JSON({"type": "get_state"}), NULL));
    ANSWERS(midrun_session_compact(session, NONE, NULL));
    ANSWERS(midrun_session_resume(session, NULL));
    OK(midrun_session_abort(session, true, NULL));
    OK(midrun_session_interrupt(session, NULL));
    ANSWERS(midrun_session_new_session(session, NULL));
    midrun_session *other = open_session(SCRIPT("Inner."));
    ENDS(start(other, "Go"), MIDRUN_OK, "/text", "\"Inner.\"");
    midrun_session_free(other);
    OK(midrun_session_close(session, NULL));
}

TEST(each_kind_of_callback_may_call_back) {
    action = call_everything;
    for (kind = 0; kind < KINDS; kind++) {
        act_from_callback();
        midrun_session_free(session);
        CHECK(destroyed == 1);
    }
}

static void note_end(void *count, midrun_status status, const midrun_value *outcome) {
    if (midrun_value_is(outcome, "/stopReason", "aborted")) bump(count);
}

TEST(free_tells_the_futures_that_are_open) {
    counter told = 0;
    session = open_session(SCRIPT({"hang": true}));
    run = start(session, "Go");
    OK(midrun_future_then(run, note_end, &told, NULL));
    midrun_session_free(session);
    CHECK(told == 1);
    GIVES(MIDRUN_CLOSED, midrun_future_then(run, note_end, &destroyed, bump));
    CHECK(destroyed == 1);
    midrun_future_free(run);
}

static void free_at_destruction(void *data) {
    midrun_session_free(session);
    bump(&destroyed);
}

static void never_wake(void *data) {}

TEST(a_destructor_may_free_the_session_that_the_call_was_made_on) {
    uint64_t listener;
    session = open_session(SCRIPT());
    OK(midrun_session_subscribe(session, 0, count_deltas, NULL, free_at_destruction, &listener));
    OK(midrun_session_unsubscribe(session, listener));
    await(&destroyed, 1);

    session = open_session(SCRIPT());
    CHECK(midrun_session_add_tool(session, JSON({"name": "no spaces"}), count_calls, NULL, free_at_destruction));
    await(&destroyed, 2);

    session = open_session(SCRIPT());
    OK(midrun_session_set_wake(session, never_wake, NULL, free_at_destruction));
    OK(midrun_session_set_wake(session, NULL, NULL, NULL));
    await(&destroyed, 3);
}

TEST(another_sessions_subscription_is_refused) {
    uint64_t listener;
    midrun_supervisor *supervisor;
    OK(midrun_supervisor_new(JSON({"model": {"replies": []}, "agents": {"a": {}}}), NULL, 0, &supervisor));
    OK(midrun_session_new_with(SCRIPT(), supervisor, NULL, 0, &session));
    OK(midrun_session_subscribe(session, 0, count_deltas, NULL, NULL, &listener));
    FAILS(MIDRUN_INVALID_INPUT, "belongs to another", midrun_supervisor_unsubscribe(supervisor, listener));
    midrun_session_free(session);
    midrun_supervisor_free(supervisor);
}
