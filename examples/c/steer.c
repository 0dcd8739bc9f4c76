// Steers an agent while its tool is running, and queues a follow-up.
//
//   cc steer.c $(pkg-config --cflags --libs midrun)

#include <midrun.h>
#include <stdio.h>
#include <stdlib.h>

static void must(midrun_status status) {
    if (status != MIDRUN_OK) {
        fprintf(stderr, "%s: %s\n", midrun_error_code(), midrun_error_message());
        exit(1);
    }
}

static void migrate(void *session, const midrun_value *arguments, const midrun_call *call) {
    printf("[migrating %s]\n", midrun_value_text(arguments, "/table").data);
    // A person would type this meanwhile, on any thread. The id makes a second copy harmless.
    midrun_session_steer(session, midrun_str("Leave the users table alone"), MIDRUN_JSON({"messageId": "1"}), NULL);
    midrun_call_return(call, midrun_str("Migrated."));
}

static void show(void *user_data, const midrun_value *event) {
    (void)user_data;
    fputs(midrun_text_delta(event).data, stdout);
    if (midrun_value_is(event, "/type", "message_end")) {
        if (midrun_value_is(event, "/message/role", "user")) {
            printf("> %s\n", midrun_value_text(event, "/message/content/0/text").data);
        } else if (midrun_value_is(event, "/message/stopReason", "stop")) {
            putchar('\n');
        }
    }
    fflush(stdout);
}

int main(void) {
    midrun_text scripted = MIDRUN_JSON({"model": {"replies": [
        {"toolCalls": [{"name": "migrate", "arguments": {"table": "orders"}}]},
        "I will skip the users table.",
        "Summary: orders migrated, users untouched."
    ]}});
    const char *model = getenv("MIDRUN_MODEL");
    puts(model ? "Using the model in MIDRUN_MODEL." : "Using a scripted model; set MIDRUN_MODEL for a real one.");

    midrun_session *session;
    must(midrun_session_new(model ? MIDRUN_NONE : scripted, &session));
    must(midrun_session_add_tool(session, MIDRUN_JSON({
        "name": "migrate",
        "description": "Migrate one table",
        "parameters": {"type": "object", "properties": {"table": {"type": "string"}}, "required": ["table"]}
    }), migrate, session, NULL));
    must(midrun_session_subscribe(session, 0, show, NULL, NULL, NULL));
    must(midrun_session_follow_up(session, midrun_str("Then write a summary"), MIDRUN_NONE, NULL));

    midrun_future *run;
    const midrun_value *outcome;
    must(midrun_session_prompt(session, midrun_str("Migrate the orders and users tables"), MIDRUN_NONE, &run));
    must(midrun_future_wait(run, MIDRUN_FOREVER, &outcome));
    printf("Outcome: %s\n", midrun_value_text(outcome, "/text").data);
    midrun_future_free(run);
    midrun_session_free(session);
    return 0;
}
