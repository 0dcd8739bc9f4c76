// The conformance subject for the C interface.

#include <ctype.h>
#include <limits.h>
#include <midrun.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static midrun_session *session;
static const char *dir;

static void must(midrun_status status) {
    if (status != MIDRUN_OK) {
        fprintf(stderr, "subject-c: %s\n", midrun_error_message());
        exit(1);
    }
}

static bool starts_with(midrun_text text, const char *prefix) {
    return strncmp(text.data, prefix, strlen(prefix)) == 0;
}

static midrun_value *new_object(void) {
    midrun_value *object;
    must(midrun_value_new(MIDRUN_JSON({}), &object));
    return object;
}

// Reads the file and closes it. The caller frees `data`.
static midrun_text read_all(FILE *file) {
    fseek(file, 0, SEEK_END);
    size_t size = (size_t)ftell(file);
    rewind(file);
    char *data = calloc(size + 1, 1);
    midrun_text text = {data, fread(data, 1, size, file)};
    fclose(file);
    return text;
}

// ---- Fixtures

static FILE *open_in_dir(const char *folder, const char *name, const char *mode) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s/%s", dir, folder, name);
    return fopen(path, mode);
}

static void work(void *data, const midrun_value *arguments, const midrun_call *call) {
    (void)data;
    midrun_text name = midrun_value_text(arguments, "/name");
    if (midrun_value_is(arguments, "/name", "noop")) {
        midrun_call_return(call, midrun_str("ok"));
        return;
    }
    FILE *gate = open_in_dir("started", name.data, "a");
    if (gate) {
        fputc('.', gate);
        fclose(gate);
    }
    while (!(gate = open_in_dir("release", name.data, "rb"))) {
        if (midrun_call_is_cancelled(call) && !starts_with(name, "stubborn")) return;
        nanosleep(&(struct timespec){.tv_nsec = 2000000}, NULL);
    }
    midrun_text text = read_all(gate);
    (starts_with(text, "error:") ? midrun_call_fail : midrun_call_return)(call, text);
    free((char *)text.data);
}

// A tool that ignores cancellation may never return, and must not keep the subject from ending.
static void *work_apart(void *kept) {
    work(NULL, midrun_call_input(kept), kept);
    midrun_call_free(kept);
    return NULL;
}

static void start_work(void *data, const midrun_value *arguments, const midrun_call *call) {
    pthread_t thread;
    if (!starts_with(midrun_value_text(arguments, "/name"), "stubborn")) {
        work(data, arguments, call);
    } else if (pthread_create(&thread, NULL, work_apart, midrun_call_keep(call)) == 0) {
        pthread_detach(thread);
    }
}

static void mark(void *data, const midrun_value *text, const midrun_call *call) {
    (void)data;
    FILE *marks = open_in_dir(".", "marks", "a");
    if (!marks) {
        midrun_call_fail(call, midrun_str("cannot open the marks"));
        return;
    }
    fprintf(marks, "%s\n", midrun_value_text(text, "").data);
    fclose(marks);
}

static void nudge(void *data, const midrun_value *text, const midrun_call *call) {
    (void)data;
    if (midrun_session_steer(session, midrun_value_text(text, ""), MIDRUN_NONE, NULL) != MIDRUN_OK) {
        midrun_call_fail(call, midrun_str(midrun_error_message()));
    }
}

static void screen_input(void *data, const midrun_value *event, const midrun_call *call) {
    (void)data;
    midrun_text text = midrun_value_text(event, "/text");
    if (starts_with(text, "swallow")) {
        midrun_call_return_json(call, MIDRUN_JSON({"action": "handled"}));
    } else if (starts_with(text, "shout ")) {
        char *loud = strdup(text.data + strlen("shout "));
        for (char *letter = loud; *letter; letter++) *letter = (char)toupper((unsigned char)*letter);
        midrun_value *answer = new_object();
        must(midrun_value_set_text(answer, "/action", midrun_str("transform")));
        must(midrun_value_set_text(answer, "/text", midrun_str(loud)));
        midrun_call_return_json(call, midrun_value_json(answer, ""));
        midrun_value_free(answer);
        free(loud);
    }
}

static void block_forbidden(void *data, const midrun_value *event, const midrun_call *call) {
    (void)data;
    if (midrun_value_is(event, "/input/name", "forbidden")) {
        midrun_call_return_json(call, MIDRUN_JSON({"block": true, "reason": "not allowed"}));
    } else if (midrun_value_is(event, "/input/name", "deferred")) {
        midrun_call_return_json(call, MIDRUN_JSON({"defer": true}));
    }
}

static void hide_secret(void *data, const midrun_value *event, const midrun_call *call) {
    (void)data;
    if (midrun_value_is(event, "/content/0/text", "secret")) midrun_call_return(call, midrun_str("hidden"));
}

// `data` is the reply to look for and the entry to add.
static void add_after(void *data, const midrun_value *event, const midrun_call *call) {
    const char **words = data;
    if (!midrun_value_is(event, "/message/content/0/text", words[0])) return;
    midrun_value *answer = new_object();
    must(midrun_value_set_json(answer, "/entries", midrun_value_json(event, "/entries")));
    must(midrun_value_set_text(answer, "/entries/-", midrun_str(words[1])));
    must(midrun_value_set_json(answer, "/continue", MIDRUN_JSON(true)));
    midrun_call_return_json(call, midrun_value_json(answer, ""));
    midrun_value_free(answer);
}

// `settings` has the tool's name, and whatever else sets it apart from `work`.
static void add_work_tool(midrun_text settings) {
    midrun_value *tool;
    must(midrun_value_new(settings, &tool));
    must(midrun_value_set_text(tool, "/description", midrun_str("Does a piece of work.")));
    must(midrun_value_set_json(tool, "/parameters", MIDRUN_JSON({
        "type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]
    })));
    bool is_external = midrun_value_bool(tool, "/external");
    must(midrun_session_add_tool(session, midrun_value_json(tool, ""), is_external ? NULL : start_work, NULL, NULL));
    midrun_value_free(tool);
}

static void add_more_tools(const midrun_value *tools) {
    for (int at = 0;; at++) {
        char pointer[16];
        snprintf(pointer, sizeof pointer, "/%d", at);
        midrun_text settings = midrun_value_json(tools, pointer);
        if (!settings.data) break;
        add_work_tool(settings);
    }
    must(midrun_session_on(session, "tool_result", hide_secret, NULL, NULL, NULL));
}

static void add_fixtures(void) {
    static const char *unsure[] = {"unsure", "decide"}, *draft[] = {"draft", "revise"};
    add_work_tool(MIDRUN_JSON({"name": "work"}));
    must(midrun_session_register_command(session, "mark", MIDRUN_NONE, mark, NULL, NULL, NULL));
    must(midrun_session_register_command(session, "nudge", MIDRUN_NONE, nudge, NULL, NULL, NULL));
    must(midrun_session_on(session, "input", screen_input, NULL, NULL, NULL));
    must(midrun_session_on(session, "tool_call", block_forbidden, NULL, NULL, NULL));
    must(midrun_session_on(session, "turn_end", add_after, unsure, NULL, NULL));
    must(midrun_session_on(session, "agent_before_settle", add_after, draft, NULL, NULL));
}

// ---- The protocol

static void write_record(void *data, const midrun_value *record) {
    (void)data;
    puts(midrun_value_json(record, "").data);
    fflush(stdout);
}

// `begun` is the response as far as it was known before the command ran.
static void respond(void *begun, midrun_status status, const midrun_value *data) {
    if (status != MIDRUN_OK) {
        must(midrun_value_set_text(begun, "/error", midrun_str(midrun_error_message())));
        must(midrun_value_set_text(begun, "/code", midrun_str(midrun_error_code())));
    } else if (data && strcmp(midrun_value_json(data, "").data, "null") != 0) {
        must(midrun_value_set_json(begun, "/data", midrun_value_json(data, "")));
    }
    must(midrun_value_set_json(begun, "/success", midrun_str(status == MIDRUN_OK ? "true" : "false")));
    write_record(NULL, begun);
}

static void free_response(void *response) {
    midrun_value_free(response);
}

typedef midrun_status (*send_fn)(const midrun_session *, midrun_text, midrun_text, midrun_disposition *);

static midrun_status send_text(send_fn send, const midrun_value *command, midrun_value **data) {
    static const char *const names[] = {"started", "queued", "handled"};
    const char *fields[] = {"/images", "/documents", "/messageId",
                            send == midrun_session_submit ? "/streamingBehavior" : "/now"};
    midrun_value *options = new_object();
    for (int at = 0; at < 4; at++) {
        must(midrun_value_set_json(options, fields[at], midrun_value_json(command, fields[at])));
    }
    midrun_disposition disposition;
    bool has_text = midrun_value_json(command, "/message").data;
    midrun_text text = has_text ? midrun_value_text(command, "/message") : midrun_str("");
    midrun_status status = send(session, text, midrun_value_json(options, ""), &disposition);
    midrun_value_free(options);
    if (status == MIDRUN_OK) {
        must(midrun_value_set_text(*data = new_object(), "/disposition", midrun_str(names[disposition])));
    }
    return status;
}

// A client that is told the session is idle expects to have all its events, which another thread writes.
static midrun_status read_state(midrun_value **state) {
    midrun_status status = midrun_session_state(session, state);
    bool busy = midrun_value_bool(*state, "/isStreaming") || midrun_value_bool(*state, "/isCompacting");
    return status != MIDRUN_OK || busy ? status : midrun_session_wait(session);
}

// Sets `data` or `future`, or neither. Gives false for a command that the kit does not use.
static bool execute(const midrun_value *command, midrun_status *status, midrun_value **data, midrun_future **future) {
#define IS(name) midrun_value_is(command, "/type", name)
#define TEXT(pointer) midrun_value_text(command, pointer)
    bool has_index = midrun_value_json(command, "/index").data;
    size_t index = has_index ? (size_t)midrun_value_number(command, "/index") : SIZE_MAX;
    midrun_text answer = midrun_value_json(command, "/answer");
    if (IS("prompt")) *status = send_text(midrun_session_submit, command, data);
    else if (IS("steer")) *status = send_text(midrun_session_steer, command, data);
    else if (IS("follow_up")) *status = send_text(midrun_session_follow_up, command, data);
    else if (IS("abort")) *status = midrun_session_abort(session, midrun_value_is(command, "/queued", "keep"), future);
    else if (IS("interrupt")) *status = midrun_session_interrupt(session, data);
    else if (IS("clear_queue")) *status = midrun_session_clear_queue(session, data);
    else if (IS("continue")) *status = midrun_session_resume(session, NULL);
    else if (IS("stop_call")) *status = midrun_session_stop_call(session, TEXT("/toolCallId"), future);
    else if (IS("resolve_call"))
        *status = midrun_session_resolve_call(session, TEXT("/toolCallId"), answer, future);
    else if (IS("rewind")) *status = midrun_session_rewind(session, TEXT("/messageId"), data);
    else if (IS("edit_queued")) *status = midrun_session_edit_queued(session, TEXT("/messageId"), TEXT("/message"));
    else if (IS("move_queued"))
        *status = midrun_session_move_queued(session, TEXT("/messageId"), TEXT("/queue").data, index);
    else if (IS("withdraw_queued")) *status = midrun_session_withdraw_queued(session, TEXT("/messageId"), data);
    else if (IS("set_steering_mode")) *status = midrun_session_set_steering_mode(session, TEXT("/mode").data);
    else if (IS("set_follow_up_mode")) *status = midrun_session_set_follow_up_mode(session, TEXT("/mode").data);
    else if (IS("compact")) *status = midrun_session_compact(session, TEXT("/customInstructions"), future);
    else if (IS("get_state")) *status = read_state(data);
    else if (IS("get_last_assistant_text")) *status = midrun_session_last_assistant_text(session, data);
    else return false;
    return true;
}

static void write_response(void *data, midrun_status status, const midrun_value *response) {
    must(status);
    write_record(data, response);
}

static void answer(midrun_text line) {
    midrun_value *command = NULL, *data = NULL, *response = new_object();
    midrun_future *future = NULL;
    midrun_status status = midrun_value_new(line, &command);
    midrun_text type = midrun_value_text(command, "/type");
    must(midrun_value_set_json(response, "/id", midrun_value_json(command, "/id")));
    must(midrun_value_set_text(response, "/type", midrun_str("response")));
    must(midrun_value_set_text(response, "/command", type.data ? type : midrun_str("parse")));
    if (command && !execute(command, &status, &data, &future)) {
        must(midrun_session_request(session, line, &future));
        must(midrun_future_then(future, write_response, response, free_response));
    } else if (future) {
        must(midrun_future_then(future, respond, response, free_response));
    } else {
        respond(response, status, data);
        midrun_value_free(response);
    }
    midrun_future_free(future);
    midrun_value_free(data);
    midrun_value_free(command);
}

static void open_session(const char *path) {
    FILE *file = fopen(path, "rb");
    if (!file) {
        perror(path);
        exit(1);
    }
    midrun_value *config;
    midrun_text json = read_all(file);
    must(midrun_value_new(json, &config));
    dir = strdup(midrun_value_text(config, "/dir").data);
    must(midrun_value_set_json(config, "/dir", MIDRUN_NONE));
    midrun_value *more_tools = NULL;
    midrun_text listed = midrun_value_json(config, "/moreTools");
    if (listed.data) must(midrun_value_new(listed, &more_tools));
    must(midrun_value_set_json(config, "/moreTools", MIDRUN_NONE));
    must(midrun_session_new(midrun_value_json(config, ""), &session));
    add_fixtures();
    if (more_tools) add_more_tools(more_tools);
    midrun_value_free(more_tools);
    midrun_value_free(config);
    free((char *)json.data);
}

int main(int count, char **arguments) {
    if (count != 2) {
        fputs("usage: subject-c CONFIG\n", stderr);
        return 2;
    }
    open_session(arguments[1]);
    must(midrun_session_subscribe(session, 0, write_record, NULL, NULL, NULL));
    char *line = NULL;
    size_t room = 0;
    for (ssize_t length; (length = getline(&line, &room, stdin)) > 0;) {
        if (strspn(line, " \t\r\n") < (size_t)length) answer((midrun_text){line, (size_t)length});
    }
    free(line);
    midrun_session_free(session);
}
