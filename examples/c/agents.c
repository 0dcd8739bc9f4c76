// Fans out to three child agents, shows what each is doing, and steers one.
//
//   cc agents.c $(pkg-config --cflags --libs midrun)

#include <midrun.h>
#include <stdio.h>
#include <stdlib.h>

enum { AGENTS = 3 };

static void must(midrun_status status) {
    if (status != MIDRUN_OK) {
        fprintf(stderr, "%s: %s\n", midrun_error_code(), midrun_error_message());
        exit(1);
    }
}

static void inspect(void *user_data, const midrun_value *arguments, const midrun_call *call) {
    (void)user_data, (void)arguments;
    midrun_call_return_json(call, MIDRUN_JSON({"indexes": 2, "unused": 0}));
}

static void show(void *user_data, const midrun_value *event) {
    (void)user_data;
    printf("%s %-10s %-10s turns %.0f\n", midrun_value_text(event, "/record/id").data,
           midrun_value_text(event, "/type").data, midrun_value_text(event, "/record/status").data,
           midrun_value_number(event, "/record/turns"));
}

int main(void) {
    midrun_value *options;
    must(midrun_value_new(MIDRUN_JSON({
        "maxConcurrent": 1,
        "agents": {"dba": {
            "systemPrompt": "You check database indexes.",
            "maxTurns": 5,
            "tools": [{"name": "inspect", "description": "Count the indexes of the table"}]
        }}
    }), &options));
    const char *model = getenv("MIDRUN_MODEL");
    puts(model ? "Using the model in MIDRUN_MODEL." : "Using a scripted model; set MIDRUN_MODEL for a real one.");
    if (!model) {
        must(midrun_value_set_json(options, "/model", MIDRUN_JSON({"replies": [
            {"toolCalls": [{"name": "inspect"}], "delayMs": 200}, "orders is fine.",
            {"toolCalls": [{"name": "inspect"}]}, "users is fine.",
            {"toolCalls": [{"name": "inspect"}], "delayMs": 200}, "events has no unused index."
        ]})));
    }

    midrun_supervisor *supervisor;
    midrun_attachment tool = {"/agents/dba/tools/0", inspect, NULL, NULL};
    must(midrun_supervisor_new(midrun_value_json(options, ""), &tool, 1, &supervisor));
    midrun_value_free(options);
    must(midrun_supervisor_subscribe(supervisor, show, NULL, NULL, NULL));

    const char *tasks[AGENTS] = {"Check orders", "Check users", "Check events"};
    midrun_agent *agents[AGENTS];
    for (int at = 0; at < AGENTS; at++) {
        must(midrun_supervisor_spawn(supervisor, "dba", midrun_str(tasks[at]), MIDRUN_NONE, &agents[at]));
    }
    must(midrun_agent_steer(agents[2], midrun_str("Look only for unused indexes")));

    for (int at = 0; at < AGENTS; at++) {
        midrun_future *result;
        const midrun_value *record;
        must(midrun_agent_result(agents[at], &result));
        must(midrun_future_wait(result, MIDRUN_FOREVER, &record));
        printf("%s: %s\n", midrun_agent_id(agents[at]).data, midrun_value_text(record, "/result").data);
        midrun_future_free(result);
        midrun_agent_free(agents[at]);
    }
    midrun_supervisor_free(supervisor);
    return 0;
}
