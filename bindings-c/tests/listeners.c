// Listeners, event streams, and a program's own event loop.

#include <time.h>

#include "support.h"

static midrun_session *session;

static void dawdle(void) {
    nanosleep(&(struct timespec){.tv_nsec = 2000000}, NULL);
}

static void steer_at_turn_end(void *settled, const midrun_value *event) {
    dawdle();
    if (midrun_value_is(event, "/type", "turn_end") && midrun_value_count(event, "/toolResults") > 0) {
        OK(midrun_session_steer(session, STR("Steer"), NONE, NULL));
    }
    if (midrun_value_is(event, "/type", "agent_settled")) bump(settled);
}

TEST(a_slow_listener_steers_in_time_and_sees_the_end) {
    for (uint32_t flags = 0; flags <= MIDRUN_SUBSCRIBE_WAIT; flags++) {
        counter settled = 0;
        session = open_session(SCRIPT({"toolCalls": [{"name": "work"}]}, "Done."));
        OK(midrun_session_add_tool(session, JSON({"name": "work"}), answer_with, "\"ok\"", NULL));
        OK(midrun_session_subscribe(session, flags, steer_at_turn_end, &settled, NULL, NULL));
        ENDS(start(session, "Go"), MIDRUN_OK, NULL, NULL);
        CHECK(settled == 1);
        EQUAL(transcript(session), "Go||ok|Steer|Done.");
        midrun_session_free(session);
    }
}

static void check_snapshot(void *seen, const midrun_value *event) {
    if (*(counter *)seen == 0) EQUAL(TEXT_AT(event, "/partial/content/0/text"), "Half");
    bump(seen);
}

TEST(a_listener_joins_in_mid_reply) {
    counter deltas = 0, seen = 0;
    session = open_session(SCRIPT({"text": "Half", "hang": true}));
    OK(midrun_session_subscribe(session, MIDRUN_SUBSCRIBE_WAIT, count_deltas, &deltas, NULL, NULL));
    OK(midrun_session_submit(session, STR("Go"), NONE, NULL));
    await(&deltas, 1);
    OK(midrun_session_subscribe(session, MIDRUN_SUBSCRIBE_SNAPSHOT, check_snapshot, &seen, NULL, NULL));
    await(&seen, 1);
    midrun_session_free(session);
}

TEST(events_can_be_pulled) {
    session = open_session(SCRIPT("One two three"));
    midrun_events *events;
    midrun_value *event;
    OK(midrun_session_events(session, &events));
    GIVES(MIDRUN_PENDING, midrun_events_next(events, 1, &event));
    OK(midrun_session_submit(session, STR("Go"), NONE, NULL));
    char text[64] = "";
    midrun_status status;
    while ((status = midrun_events_next(events, MIDRUN_FOREVER, &event)) == MIDRUN_OK) {
        strcat(text, midrun_text_delta(event).data);
        if (midrun_value_is(event, "/type", "agent_settled")) OK(midrun_session_close(session, NULL));
        midrun_value_free(event);
    }
    GIVES(MIDRUN_CLOSED, status);
    EQUAL(text, "One two three");
    midrun_session_free(session);
    midrun_events_free(events);
}

enum { WORDS = 100000 };

static midrun_session *open_wordy(void) {
    static char text[2 * WORDS];
    for (int at = 0; at < 2 * WORDS; at++) text[at] = at % 2 ? ' ' : 'w';
    midrun_value *options;
    OK(midrun_value_new(SCRIPT(), &options));
    OK(midrun_value_set_text(options, "/model/replies/-", (midrun_text){text, sizeof text - 1}));
    midrun_session *wordy = open_session(midrun_value_json(options, ""));
    midrun_value_free(options);
    return wordy;
}

static void stop_when_released(void *data, const midrun_value *event) {
    gate *own = data;
    if (midrun_text_delta(event).length == 0 || own->started > 0) return;
    bump(&own->started);
    await(&own->released, 1);
    OK(midrun_session_steer(session, STR("Steer"), NONE, NULL));
    OK(midrun_session_abort(session, true, NULL));
}

TEST(a_stuck_listener_holds_the_stream_and_can_still_abort) {
    gate listener = {0};
    session = open_wordy();
    OK(midrun_session_subscribe(session, 0, stop_when_released, &listener, NULL, NULL));
    midrun_future *run = start(session, "Go");
    await(&listener.started, 1);
    GIVES(MIDRUN_PENDING, midrun_future_wait(run, 200, NULL));
    bump(&listener.released);
    const midrun_value *outcome;
    OK(midrun_future_wait(run, MIDRUN_FOREVER, &outcome));
    CHECK(midrun_value_is(outcome, "/stopReason", "aborted"));
    CHECK(midrun_value_text(outcome, "/messages/1/content/0/text").length < WORDS);
    midrun_future_free(run);
    midrun_session_free(session);
}

static counter sent;

static void send_words(void *data, const midrun_value *request, const midrun_call *call) {
    static char words[4096];
    memset(words, 'w', sizeof words);
    while (sent < WORDS && midrun_call_update(call, (midrun_text){words, sizeof words}) == MIDRUN_OK) bump(&sent);
}

TEST(a_stuck_listener_holds_a_model_function_back) {
    gate listener = {0};
    session = open_session(SCRIPT());
    OK(midrun_session_set_model_function(session, NONE, send_words, NULL, NULL));
    OK(midrun_session_subscribe(session, 0, stop_when_released, &listener, NULL, NULL));
    midrun_future *run = start(session, "Go");
    await(&listener.started, 1);
    for (int before = -1; before != sent;) {
        before = sent;
        GIVES(MIDRUN_PENDING, midrun_future_wait(run, 100, NULL));
    }
    CHECK(sent < WORDS / 10);
    bump(&listener.released);
    ENDS(run, MIDRUN_OK, "/stopReason", "\"aborted\"");
    midrun_session_free(session);
}

// ---- An event loop

static counter wakes, ends;
static _Thread_local bool dispatching;

static void wake(void *data) {
    GIVES(MIDRUN_WOULD_DEADLOCK, midrun_session_dispatch(session));
    bump(&wakes);
}

static void loop_until(counter *count, int at_least) {
    static int handled;
    while (*count < at_least) {
        await(&wakes, ++handled);
        dawdle();
        dispatching = true;
        OK(midrun_session_dispatch(session));
        dispatching = false;
    }
}

static void end_in_loop(void *text, midrun_status status, const midrun_value *outcome) {
    CHECK(dispatching && status == MIDRUN_OK);
    if (text) EQUAL(TEXT_AT(outcome, "/text"), text);
    bump(&ends);
}

static void count_in_loop(void *deltas, const midrun_value *event) {
    CHECK(dispatching);
    *(counter *)deltas += midrun_text_delta(event).length > 0;
}

TEST(a_loop_is_woken_once_for_a_batch) {
    counter deltas = 0;
    session = open_wordy();
    OK(midrun_session_set_wake(session, wake, NULL, NULL));
    OK(midrun_session_subscribe(session, 0, count_in_loop, &deltas, NULL, NULL));
    midrun_future *run = start(session, "Go");
    OK(midrun_future_then(run, end_in_loop, NULL, NULL));
    midrun_future_free(run);
    loop_until(&ends, 1);
    CHECK(deltas == WORDS && wakes < WORDS / 10);
    midrun_session_free(session);
}

static void work_in_loop(void *data, const midrun_value *input, const midrun_call *call) {
    CHECK(dispatching);
    GIVES(MIDRUN_WOULD_DEADLOCK, midrun_session_dispatch(session));
    OK(midrun_call_return(call, STR("ok")));
}

TEST(with_a_wake_callback_everything_runs_inside_dispatch) {
    counter destroyed = 0, shutdowns = 0;
    session = open_session(SCRIPT({"toolCalls": [{"name": "work"}]}, "Done."));
    OK(midrun_session_set_wake(session, wake, &destroyed, bump));
    OK(midrun_session_add_tool(session, JSON({"name": "work"}), work_in_loop, &destroyed, bump));
    OK(midrun_session_on(session, "session_shutdown", count_calls, &shutdowns, NULL, NULL));
    midrun_future *run = start(session, "Go");
    GIVES(MIDRUN_WOULD_DEADLOCK, midrun_future_wait(run, MIDRUN_FOREVER, NULL));
    GIVES(MIDRUN_WOULD_DEADLOCK, midrun_session_wait(session));
    GIVES(MIDRUN_PENDING, midrun_future_wait(run, 0, NULL));
    OK(midrun_future_then(run, end_in_loop, "Done.", NULL));
    loop_until(&ends, 1);
    OK(midrun_future_then(run, end_in_loop, "Done.", NULL));
    CHECK(ends == 1);
    loop_until(&ends, 2);
    ENDS(run, MIDRUN_OK, "/messages/2/content/0/text", "\"ok\"");
    midrun_session_free(session);
    CHECK(destroyed == 2 && shutdowns == 0);
}

static void free_in_loop(void *destroyed, const midrun_value *event) {
    midrun_session_free(session);
    CHECK(*(counter *)destroyed == 0 && ends++ == 0);
}

TEST(a_session_freed_inside_dispatch_is_gone_when_that_returns) {
    counter destroyed = 0;
    session = open_session(SCRIPT({"text": "Half", "hang": true}));
    OK(midrun_session_set_wake(session, wake, &destroyed, bump));
    OK(midrun_session_subscribe(session, 0, free_in_loop, &destroyed, bump, NULL));
    OK(midrun_session_submit(session, STR("Go"), NONE, NULL));
    loop_until(&ends, 1);
    CHECK(destroyed == 2);
}
