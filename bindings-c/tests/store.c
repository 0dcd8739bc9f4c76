// A store in a folder, its worker and its handles. The rules, and Postgres, are tested in tests/store.

#include <dirent.h>
#include <sys/stat.h>

#include "support.h"

static char folder[] = "/tmp/midrun-XXXXXX";
static counter opened, destroyed, ran;
static midrun_future *future;

static void remove_all(const char *path) {
    DIR *listing = opendir(path);
    for (struct dirent *entry; listing && (entry = readdir(listing));) {
        if (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..")) continue;
        char inner[1024];
        snprintf(inner, sizeof inner, "%s/%s", path, entry->d_name);
        remove_all(inner);
    }
    if (listing) closedir(listing);
    remove(path);
}

static void remove_folder(void) {
    remove_all(folder);
}

static void drop(void *data, const midrun_value *arguments, const midrun_call *call) {
    EQUAL(midrun_call_session_id(call).data, "../chat");
    bump(&ran);
    midrun_call_return(call, midrun_value_text(midrun_call_metadata(call), "/tenant"));
}

// `options` is the JSON of the session's options.
static void open_chat(void *options, const midrun_value *input, const midrun_call *call) {
    const midrun_session *session;
    CHECK(midrun_value_is(input, "/metadata/tenant", "a"));
    if (midrun_call_open_session(call, STR(options), NULL, NULL, 0, &session) != MIDRUN_OK) return;
    FAILS(MIDRUN_INVALID_INPUT, "already", midrun_call_open_session(call, STR(options), NULL, NULL, 0, NULL));
    OK(midrun_session_add_tool(session, JSON({"name": "drop", "needsApproval": true}), drop, &destroyed, bump));
    bump(&opened);
}

static midrun_store *open_store(midrun_run_fn open, midrun_text session_options) {
    static bool made;
    if (!made) CHECK((made = mkdtemp(folder)) && atexit(remove_folder) == 0);
    midrun_store *store;
    OK(midrun_store_new(STR(folder), NONE, open, (void *)session_options.data, NULL, &store));
    return store;
}

static midrun_handle *get(const midrun_store *store, const char *id) {
    midrun_handle *handle;
    OK(midrun_store_get(store, STR(id), JSON({"tenant": "a"}), &handle));
    return handle;
}

// `call` starts `future`.
#define ANSWERS(call, pointer, json) do { OK(call); ENDS(future, MIDRUN_OK, pointer, json); } while (0)
#define REFUSES(call, status) do { OK(call); ENDS(future, status, NULL, NULL); } while (0)

TEST(an_approval_outlives_the_worker_that_asked_for_it) {
    midrun_store *store = open_store(open_chat, SCRIPT({"toolCalls": [{"name": "drop", "id": "c1"}]})), *second;
    GIVES(MIDRUN_FILE_IN_USE, midrun_store_new(STR(folder), NONE, open_chat, &destroyed, bump, &second));
    await(&destroyed, 1);
    midrun_handle *chat = get(store, "../chat");
    ANSWERS(midrun_store_ready(store, &future), NULL, NULL);
    ANSWERS(midrun_handle_prompt(chat, STR("Go"), NONE, &future), "/stopReason", "\"waiting\"");
    ANSWERS(midrun_store_list(store, JSON({"metadata": {"tenant": "a"}}), &future), "/0/status", "\"waiting\"");
    midrun_store_free(store);
    CHECK(opened > 0 && destroyed == opened + 1);
    GIVES(MIDRUN_CLOSED, midrun_handle_resume(chat, NULL));
    midrun_handle_free(chat);

    store = open_store(open_chat, SCRIPT("Done."));
    chat = get(store, "../chat");
    ANSWERS(midrun_handle_snapshot(chat, &future), "/pendingCalls/0/toolCallId", "\"c1\"");
    GIVES(MIDRUN_INVALID_INPUT, midrun_handle_resolve_call(chat, STR("c1"), JSON({"approve": "yes"}), NULL));
    REFUSES(midrun_handle_resolve_call(chat, STR("c2"), JSON({"approve": true}), &future), MIDRUN_NOT_WAITING);
    ANSWERS(midrun_handle_resolve_call(chat, STR("c1"), JSON({"approve": true}), &future), "/text", "\"Done.\"");
    ANSWERS(midrun_handle_snapshot(chat, &future), "/messages/2/content/0/text", "\"a\"");
    CHECK(ran == 1);
    midrun_handle_free(chat);
    midrun_store_free(store);
    CHECK(destroyed == opened + 1);
}

TEST(a_handle_edits_queues_in_order_and_repeats_an_answer) {
    midrun_store *store = open_store(open_chat, SCRIPT());
    midrun_handle *chat = get(store, "chat"), *once;
    OK(midrun_handle_steer(chat, STR("A"), JSON({"messageId": "a"}), NULL));
    OK(midrun_handle_follow_up(chat, STR("B"), JSON({"messageId": "b"}), NULL));
    OK(midrun_handle_edit_queued(chat, STR("a"), STR("A2"), NULL));
    OK(midrun_handle_move_queued(chat, STR("b"), "steering", 0, NULL));
    ANSWERS(midrun_handle_request(chat, JSON({"type": "get_queue"}), &future), "/data/steering", "[\"B\",\"A2\"]");
    OK(midrun_handle_with_request_id(chat, STR("r1"), &once));
    for (int times = 0; times < 2; times++) {
        ANSWERS(midrun_handle_withdraw_queued(once, STR("b"), &future), "/text", "\"B\"");
    }
    REFUSES(midrun_handle_withdraw_queued(chat, STR("b"), &future), MIDRUN_NOT_QUEUED);
    ANSWERS(midrun_handle_clear_queue(chat, &future), "/steering", "[\"A2\"]");
    midrun_handle_free(once);
    midrun_handle_free(chat);
    midrun_store_free(store);
}

TEST(a_stored_session_is_watched_forked_and_kept_from_other_tenants) {
    midrun_store *store = open_store(open_chat, SCRIPT("One two"));
    midrun_handle *chat = get(store, "chat"), *copy = get(store, "copy"), *foreign;
    midrun_events *events;
    midrun_value *event;
    OK(midrun_handle_events(chat, &events));
    ANSWERS(midrun_handle_submit(chat, STR("Go"), JSON({"messageId": "m"}), &future), "/disposition", "\"started\"");
    char text[64] = "";
    for (int seen = 0, settled = 0; !settled; seen++) {
        OK(midrun_events_next(events, MIDRUN_FOREVER, &event));
        CHECK(seen > 0 || midrun_value_is(event, "/type", "snapshot"));
        strcat(text, midrun_text_delta(event).data);
        settled = midrun_value_is(event, "/type", "agent_settled");
        midrun_value_free(event);
    }
    EQUAL(text, "One two");
    midrun_events_free(events);

    ANSWERS(midrun_handle_fork(chat, STR("copy"), NONE, &future), NULL, NULL);
    ANSWERS(midrun_handle_rewind(chat, STR("m"), &future), "/text", "\"Go\"");
    ANSWERS(midrun_handle_snapshot(copy, &future), "/messages/1/content/0/text", "\"One two\"");
    OK(midrun_store_get(store, STR("copy"), JSON({"tenant": "b"}), &foreign));
    REFUSES(midrun_handle_snapshot(foreign, &future), MIDRUN_METADATA_MISMATCH);
    REFUSES(midrun_store_delete(store, STR("copy"), JSON({"tenant": "b"}), &future), MIDRUN_METADATA_MISMATCH);
    ANSWERS(midrun_store_delete(store, STR("copy"), NONE, &future), "", "true");
    midrun_store_free(store);
    midrun_handle_free(foreign);
    midrun_handle_free(copy);
    midrun_handle_free(chat);
}

TEST(freeing_a_store_hands_its_work_over) {
    midrun_store *store = open_store(open_chat, SCRIPT({"text": "Half", "hang": true}));
    midrun_handle *chat = get(store, "chat");
    ANSWERS(midrun_handle_submit(chat, STR("Go"), NONE, &future), NULL, NULL);
    midrun_handle_free(chat);
    midrun_store_free(store);

    store = open_store(open_chat, SCRIPT("Whole."));
    chat = get(store, "chat");
    ANSWERS(midrun_handle_settled(chat, &future), NULL, NULL);
    ANSWERS(midrun_handle_request(chat, JSON({"type": "get_last_assistant_text"}), &future), "/data/text", "\"Whole.\"");
    midrun_handle_free(chat);
    midrun_store_free(store);
}

static void fail_to_open(void *data, const midrun_value *input, const midrun_call *call) {
    midrun_call_fail(call, STR("No such tenant"));
}

static void forget_to_open(void *data, const midrun_value *input, const midrun_call *call) {}

TEST(a_session_that_is_not_opened_fails_the_call) {
    midrun_run_fn openers[] = {fail_to_open, forget_to_open, open_chat};
    midrun_status statuses[] = {MIDRUN_HANDLER_FAILED, MIDRUN_HANDLER_FAILED, MIDRUN_INVALID_OPTIONS};
    for (int at = 0; at < 3; at++) {
        midrun_store *store = open_store(openers[at], JSON({"modle": 1}));
        midrun_handle *chat = get(store, "chat");
        REFUSES(midrun_handle_prompt(chat, STR("Go"), NONE, &future), statuses[at]);
        midrun_handle_free(chat);
        midrun_store_free(store);
    }
}

static counter wakes, ended;

static void note_end(void *data, midrun_status status, const midrun_value *outcome) {
    CHECK(status == MIDRUN_OK && midrun_value_is(outcome, "/text", "Done."));
    bump(&ended);
}

TEST(a_store_runs_in_a_programs_own_loop) {
    midrun_store *store = open_store(open_chat, SCRIPT("Done."));
    midrun_handle *chat = get(store, "chat");
    OK(midrun_store_set_wake(store, bump, &wakes, NULL));
    OK(midrun_handle_prompt(chat, STR("Go"), NONE, &future));
    OK(midrun_future_then(future, note_end, NULL, NULL));
    for (int handled = 1; !ended; handled++) {
        await(&wakes, handled);
        OK(midrun_store_dispatch(store));
    }
    midrun_future_free(future);
    midrun_handle_free(chat);
    midrun_store_free(store);
    CHECK(opened == 1 && destroyed == 1);
}
