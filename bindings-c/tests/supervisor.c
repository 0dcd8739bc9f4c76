// Child agents.

#include <stdio.h>

#include "support.h"

static midrun_supervisor *supervisor;
static midrun_session *children[10];
static counter opened;

static void keep_child(void *data, const midrun_value *record, const midrun_call *call) {
    CHECK(midrun_value_is(record, "/status", "running"));
    OK(midrun_call_child(call, &children[opened]));
    bump(&opened);
}

// The type `worker` has the tool `work`, and its sessions are kept in `children`.
static void supervise(midrun_text options, midrun_run_fn work, void *data) {
    midrun_value *whole;
    OK(midrun_value_new(options, &whole));
    OK(midrun_value_set_json(whole, "/agents/worker/tools", JSON([{"name": "work"}])));
    midrun_attachment functions[] = {{"/agents/worker/tools/0", work, data, NULL},
                                     {"/agents/worker/setup", keep_child, NULL, NULL}};
    OK(midrun_supervisor_new(midrun_value_json(whole, ""), functions, 2, &supervisor));
    midrun_value_free(whole);
}

static void end_supervision(void) {
    midrun_supervisor_free(supervisor);
    while (opened > 0) midrun_session_free(children[--opened]);
}

static midrun_agent *spawn(midrun_text options) {
    midrun_agent *agent;
    OK(midrun_supervisor_spawn(supervisor, "worker", STR("Task"), options, &agent));
    return agent;
}

static midrun_future *result(const midrun_agent *agent) {
    midrun_future *future;
    OK(midrun_agent_result(agent, &future));
    return future;
}

// Of the agents that are kept, oldest first.
static midrun_agent *find(int index) {
    char pointer[16];
    snprintf(pointer, sizeof pointer, "/%d/id", index);
    midrun_value *records;
    midrun_agent *agent;
    OK(midrun_supervisor_records(supervisor, &records));
    OK(midrun_supervisor_agent(supervisor, midrun_value_text(records, pointer), &agent));
    EQUAL(midrun_agent_id(agent).data, TEXT_AT(records, pointer));
    midrun_value_free(records);
    return agent;
}

#define RECORD_HAS(agent, pointer, json) \
    do { \
        midrun_value *record; \
        OK(midrun_agent_record(agent, &record)); \
        EQUAL(JSON_AT(record, pointer), json); \
        midrun_value_free(record); \
    } while (0)

static void queue_more_in_turn_five(void *turns, const midrun_value *input, const midrun_call *call) {
    if (++*(counter *)turns < 3 + 5) return;
    OK(midrun_session_steer(children[1], STR("Steer"), NONE, NULL));
    OK(midrun_session_follow_up(children[1], STR("Follow"), NONE, NULL));
}

TEST(a_turn_limit_asks_once_and_then_stops) {
    counter turns = 0;
    supervise(SCRIPT(
        {"toolCalls": [{"name": "work"}]}, {"toolCalls": [{"name": "work"}]}, {"toolCalls": [{"name": "work"}]},
        "Wrapped.",
        {"toolCalls": [{"name": "work"}]}, {"toolCalls": [{"name": "work"}]}, {"toolCalls": [{"name": "work"}]},
        {"toolCalls": [{"name": "work"}]}, {"toolCalls": [{"name": "work"}]}, "Sixth."
    ), queue_more_in_turn_five, &turns);
    midrun_agent *willing = spawn(JSON({"maxTurns": 3, "graceTurns": 2}));
    ENDS(result(willing), MIDRUN_OK, "/status", "\"steered\"");
    midrun_agent *endless = spawn(JSON({"maxTurns": 3, "graceTurns": 2}));
    ENDS(result(endless), MIDRUN_OK, "/status", "\"aborted\"");
    RECORD_HAS(endless, "/turns", "5");
    const char *said = transcript(children[1]), *wrap_up = strstr(said, "turn limit");
    CHECK(wrap_up && !strstr(wrap_up + 1, "turn limit") && !strstr(said, "Sixth."));
    midrun_agent_free(willing);
    midrun_agent_free(endless);
    end_supervision();
}

static void count_stops(void *count, const midrun_value *event) {
    if (midrun_value_is(event, "/type", "status") && midrun_value_is(event, "/record/status", "stopped")) bump(count);
}

TEST(a_queued_agent_keeps_its_steers_and_can_be_stopped) {
    gate tool = {0};
    counter stops = 0;
    supervise(JSON({
        "maxConcurrent": 1, "session": {"steeringMode": "all"},
        "model": {"replies": [{"toolCalls": [{"name": "work"}]}, "First.", "Second."]}
    }), gated_tool, &tool);
    OK(midrun_supervisor_subscribe(supervisor, count_stops, &stops, NULL, NULL));
    midrun_agent *first = spawn(NONE), *second = spawn(NONE), *third = spawn(NONE);
    await(&tool.started, 1);
    RECORD_HAS(second, "/status", "\"queued\"");
    OK(midrun_agent_steer(second, STR("A")));
    OK(midrun_agent_steer(second, STR("B")));
    OK(midrun_agent_steer(third, STR("Lost")));
    OK(midrun_agent_abort(third));
    OK(midrun_agent_abort(third));
    ENDS(result(third), MIDRUN_OK, "/undelivered", "[\"Lost\"]");
    GIVES(MIDRUN_AGENT_ENDED, midrun_agent_steer(third, STR("Late")));

    midrun_future *wait = result(first);
    OK(midrun_future_cancel(wait));
    ENDS(wait, MIDRUN_ABORTED, NULL, NULL);
    RECORD_HAS(first, "/status", "\"running\"");
    bump(&tool.released);
    ENDS(result(second), MIDRUN_OK, "/status", "\"completed\"");
    EQUAL(transcript(children[1]), "Task|A|B|Second.");
    end_supervision();
    CHECK(stops == 1);
    GIVES(MIDRUN_CLOSED, midrun_agent_abort(first));
    midrun_agent_free(first);
    midrun_agent_free(second);
    midrun_agent_free(third);
}

TEST(the_last_reply_decides_the_status) {
    supervise(JSON({"session": {"retry": {"baseDelayMs": 1}}, "model": {"replies": [
        {"text": "Half", "status": 400, "error": "Broken"}, {"stopReason": "length"},
        {"text": "Cut", "stopReason": "length"},
        {"toolCalls": [{"name": "unknown"}]}, {"status": 503, "error": "Busy"}, "Got past.",
        {"status": 400, "error": "No"}
    ]}}), answer_with, "null");
    const char *ends[][2] = {{"\"error\"", "\"Half\""}, {"\"error\"", "\"\""}, {"\"completed\"", "\"Cut\""},
                             {"\"completed\"", "\"Got past.\""}};
    for (int at = 0; at < 4; at++) {
        midrun_agent *agent = spawn(NONE);
        ENDS(result(agent), MIDRUN_OK, "/status", ends[at][0]);
        RECORD_HAS(agent, "/result", ends[at][1]);
        midrun_agent_free(agent);
    }
    midrun_agent *last = find(3);
    OK(midrun_agent_resume(last, STR("More"), true));
    ENDS(result(last), MIDRUN_OK, "/status", "\"error\"");
    RECORD_HAS(last, "/result", "\"\"");
    midrun_agent_free(last);
    end_supervision();
}

static midrun_session *open_parent(midrun_text options) {
    midrun_session *parent;
    OK(midrun_session_new_with(options, supervisor, NULL, 0, &parent));
    return parent;
}

TEST(aborting_a_parent_stops_only_its_foreground_child) {
    counter working = 0;
    supervise(JSON({"model": {"replies": [{"toolCalls": [{"name": "work"}]}, {"toolCalls": [{"name": "work"}]}]}}),
              until_cancelled, &working);
    midrun_session *parent = open_parent(SCRIPT(
        {"toolCalls": [{"name": "Agent",
                        "arguments": {"subagent_type": "worker", "prompt": "A", "run_in_background": true}}]},
        {"toolCalls": [{"name": "pause"}]},
        {"toolCalls": [{"name": "Agent", "arguments": {"subagent_type": "worker", "prompt": "B"}}]}));
    gate pause = {0};
    OK(midrun_session_add_tool(parent, JSON({"name": "pause"}), gated_tool, &pause, NULL));
    midrun_future *run = start(parent, "Go");
    await(&working, 1);
    bump(&pause.released);
    await(&working, 2);
    OK(midrun_future_cancel(run));
    ENDS(run, MIDRUN_OK, "/stopReason", "\"aborted\"");
    midrun_agent *background = find(0), *foreground = find(1);
    ENDS(result(foreground), MIDRUN_OK, "/status", "\"stopped\"");
    midrun_session_free(parent);
    RECORD_HAS(background, "/status", "\"running\"");
    midrun_agent_free(background);
    midrun_agent_free(foreground);
    end_supervision();
    CHECK(working == 4);
}

static void release_on_collect(void *data, const midrun_value *event) {
    if (midrun_value_is(event, "/toolName", "get_subagent_result")) bump(&((gate *)data)->released);
}

TEST(a_model_delegates_steers_and_collects) {
    gate tool = {0};
    supervise(SCRIPT({"toolCalls": [{"name": "work"}]}, "Found it."), gated_tool, &tool);
    midrun_session *parent = open_parent(SCRIPT(
        {"toolCalls": [{"name": "Agent",
                        "arguments": {"subagent_type": "worker", "prompt": "Look", "run_in_background": true}}]},
        "Started."));
    ENDS(start(parent, "Go"), MIDRUN_OK, "/text", "\"Started.\"");
    await(&tool.started, 1);
    midrun_agent *child = find(0);
    midrun_value *model;
    OK(midrun_value_new(JSON({"replies": [
        {"toolCalls": [{"name": "steer_subagent", "arguments": {"message": "Left"}}]},
        {"toolCalls": [{"name": "get_subagent_result", "arguments": {"wait": true}}]},
        "Collected.", "Woken."]}), &model));
    OK(midrun_value_set_text(model, "/replies/0/toolCalls/0/arguments/agent_id", midrun_agent_id(child)));
    OK(midrun_value_set_text(model, "/replies/1/toolCalls/0/arguments/agent_id", midrun_agent_id(child)));
    OK(midrun_session_set_model(parent, midrun_value_json(model, "")));
    midrun_value_free(model);
    midrun_agent_free(child);
    OK(midrun_session_subscribe(parent, 0, release_on_collect, &tool, NULL, NULL));
    ENDS(start(parent, "Go"), MIDRUN_OK, "/text", "\"Collected.\"");
    CONTAINS(transcript(parent), "Found it.");
    EQUAL(transcript(children[0]), "Look||through|Left|Found it.");
    end_supervision();
    CHECK(!strstr(transcript(parent), "Woken."));
    midrun_session_free(parent);
}

static void count_settlements(void *count, const midrun_value *event) {
    if (midrun_value_is(event, "/type", "agent_settled")) bump(count);
}

TEST(a_background_end_wakes_an_idle_parent_once) {
    gate tool = {0};
    counter settled = 0;
    supervise(SCRIPT({"toolCalls": [{"name": "work"}]}, "Found it."), gated_tool, &tool);
    midrun_session *parent = open_parent(SCRIPT(
        {"toolCalls": [{"name": "Agent",
                        "arguments": {"subagent_type": "worker", "prompt": "Look", "run_in_background": true}}]},
        "Waiting.", "Woken."));
    OK(midrun_session_subscribe(parent, 0, count_settlements, &settled, NULL, NULL));
    ENDS(start(parent, "Go"), MIDRUN_OK, "/text", "\"Waiting.\"");
    bump(&tool.released);
    await(&settled, 2);
    CONTAINS(transcript(parent), "|Woken.");
    midrun_session_free(parent);
    end_supervision();
    CHECK(settled == 2);
}

static void await_grandchild(void *data, const midrun_value *input, const midrun_call *call) {
    midrun_agent *grandchild = find(1);
    for (bool ended = false; !ended; sched_yield()) {
        midrun_value *record;
        OK(midrun_agent_record(grandchild, &record));
        ended = midrun_value_is(record, "/status", "completed");
        midrun_value_free(record);
    }
    midrun_agent_free(grandchild);
}

TEST(a_grandchild_tells_its_own_parent) {
    supervise(JSON({"agents": {"leaf": {"model": {"replies": ["Leaf."]}},
                               "worker": {"delegates": ["leaf"], "model": {"replies": [
        {"toolCalls": [{"name": "Agent",
                        "arguments": {"subagent_type": "leaf", "prompt": "Dig", "run_in_background": true}}]},
        {"toolCalls": [{"name": "work"}]}, "Waiting.", "Heard."
    ]}}}}), await_grandchild, NULL);
    midrun_session *parent = open_parent(SCRIPT(
        {"toolCalls": [{"name": "Agent", "arguments": {"subagent_type": "worker", "prompt": "Lead"}}]}, "Done."));
    ENDS(start(parent, "Go"), MIDRUN_OK, "/text", "\"Done.\"");
    CONTAINS(transcript(children[0]), "|Heard.");
    CHECK(!strstr(transcript(parent), "has ended"));
    midrun_session_free(parent);
    end_supervision();
}

static void count_waits(void *count, const midrun_value *event) {
    if (midrun_value_is(event, "/type", "status") && midrun_value_is(event, "/record/status", "waiting")) bump(count);
}

TEST(a_waiting_agent_is_answered_and_steered_and_hands_in_its_output) {
    counter waits = 0;
    OK(midrun_supervisor_new(JSON({"agents": {"worker": {"tools": [{"name": "ask", "external": true}]}},
                                   "model": {"replies": [
        {"toolCalls": [{"name": "ask"}]}, {"toolCalls": [{"name": "ask"}]},
        {"toolCalls": [{"name": "final_result", "arguments": {"result": 7}}]}]}}), NULL, 0, &supervisor));
    OK(midrun_supervisor_subscribe(supervisor, count_waits, &waits, NULL, NULL));
    midrun_agent *agent = spawn(JSON({"output": {"schema": {"type": "integer"}}}));
    await(&waits, 1);
    midrun_value *record;
    midrun_future *next;
    OK(midrun_agent_record(agent, &record));
    midrun_text id = midrun_value_text(record, "/pendingCalls/0/toolCallId");
    FAILS(MIDRUN_INVALID_INPUT, "waits for its result", midrun_agent_resolve_call(agent, id, JSON({"approve": true}), NULL));
    OK(midrun_agent_resolve_call(agent, id, JSON({"result": "Seven"}), &next));
    ENDS(next, MIDRUN_OK, "/status", "\"waiting\"");
    OK(midrun_agent_steer_now(agent, STR("Stop asking")));
    ENDS(result(agent), MIDRUN_OK, "/output", "7");
    midrun_value_free(record);
    midrun_agent_free(agent);
    end_supervision();
}

static counter hanging;

static void hang_with_the_others(void *data, const midrun_value *event, const midrun_call *call) {
    until_cancelled(&hanging, event, call);
    // One after another, this one's time would be up before the rest had begun.
    CHECK(hanging > 10);
}

static void add_hung_handler(void *destroyed, const midrun_value *record, const midrun_call *call) {
    midrun_session *child;
    OK(midrun_call_child(call, &child));
    OK(midrun_session_on(child, "session_shutdown", hang_with_the_others, destroyed, bump, NULL));
    midrun_session_free(child);
}

TEST(hung_children_close_side_by_side) {
    counter destroyed = 0;
    midrun_attachment setup = {"/setup", add_hung_handler, &destroyed, bump};
    midrun_text options =
        JSON({"model": {"replies": ["1", "2", "3", "4", "5", "6", "7", "8", "9", "10"]}, "agents": {"worker": {}}});
    OK(midrun_supervisor_new(options, &setup, 1, &supervisor));
    char last[64];
    for (int at = 0; at < 10; at++) {
        midrun_agent *agent = spawn(NONE);
        snprintf(last, sizeof last, "\"%s\"", midrun_agent_id(agent).data);
        ENDS(result(agent), MIDRUN_OK, "/status", "\"completed\"");
        midrun_agent_free(agent);
    }
    midrun_future *closed;
    OK(midrun_supervisor_close(supervisor, &closed));
    ENDS(closed, MIDRUN_OK, "/unfinished/9", last);
    midrun_supervisor_free(supervisor);
    CHECK(hanging == 20 && destroyed == 11);
}

static void count_evictions(void *count, const midrun_value *event) {
    if (midrun_value_is(event, "/type", "evicted")) bump(count);
}

static counter wakes;

TEST(freeing_the_handle_lets_an_agent_be_evicted_in_a_loop_too) {
    counter evicted = 0;
    int handled = 0;
    supervise(JSON({"retainMs": 1, "model": {"replies": ["Done."]}}), answer_with, "null");
    OK(midrun_supervisor_set_wake(supervisor, bump, &wakes, NULL));
    OK(midrun_supervisor_subscribe(supervisor, count_evictions, &evicted, NULL, NULL));
    midrun_agent *agent = spawn(NONE);
    midrun_future_free(result(agent));
    midrun_agent_free(agent);
    while (evicted == 0) {
        await(&wakes, ++handled);
        OK(midrun_supervisor_dispatch(supervisor));
    }
    midrun_value *records;
    OK(midrun_supervisor_records(supervisor, &records));
    EQUAL(JSON_AT(records, ""), "[]");
    midrun_value_free(records);
    end_supervision();
}
