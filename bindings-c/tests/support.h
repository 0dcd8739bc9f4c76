// What the tests share. Each test runs in a process of its own; see main.c.

#include <midrun.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

#define TEST(name) \
    static void name(void); \
    __attribute__((constructor)) static void add_##name(void) { add_test(#name, name); } \
    static void name(void)

#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition, ""))
#define GIVES(status, call) ((call) == (status) ? (void)0 : fail(__FILE__, __LINE__, #call, midrun_error_message()))
#define OK(call) GIVES(MIDRUN_OK, call)
#define FAILS(status, words, call) (GIVES(status, call), CONTAINS(midrun_error_message(), words))
#define EQUAL(text, expected) check_text(__FILE__, __LINE__, text, expected, true)
#define CONTAINS(text, expected) check_text(__FILE__, __LINE__, text, expected, false)

#define STR midrun_str
#define NONE MIDRUN_NONE
#define JSON MIDRUN_JSON
// Options whose model gives these replies.
#define SCRIPT(...) midrun_str("{\"model\": {\"replies\": [" #__VA_ARGS__ "]}}")
#define TEXT_AT(value, pointer) midrun_value_text(value, pointer).data
#define JSON_AT(value, pointer) midrun_value_json(value, pointer).data

void add_test(const char *name, void (*run)(void));
void fail(const char *file, int line, const char *what, const char *detail);
void check_text(const char *file, int line, const char *text, const char *expected, bool whole);
// Runs `body` in a child process, which must exit with 0.
bool passes_apart(void (*body)(void));

// A counter that threads wait on.
typedef atomic_int counter;
void bump(void *count);
void await(counter *count, int at_least);

midrun_session *open_session(midrun_text options);
midrun_future *start(const midrun_session *session, const char *text);
// Waits, checks the status and the JSON at `pointer` (unless that is NULL), and frees the future.
#define ENDS(future, status, pointer, json) check_end(__FILE__, __LINE__, future, status, pointer, json)
void check_end(const char *file, int line, midrun_future *future, midrun_status status, const char *pointer,
               const char *json);
// The first text of each message, joined by "|". It is valid until this thread's next call.
const char *transcript(const midrun_session *session);

// A tool that bumps `started`, and blocks until `released`, whether or not it is cancelled.
typedef struct {
    counter started, released;
} gate;
void gated_tool(void *gate, const midrun_value *input, const midrun_call *call);
// Bumps the counter, and again once it has been cancelled.
void until_cancelled(void *count, const midrun_value *input, const midrun_call *call);
// Answers with its user_data as JSON.
void answer_with(void *json, const midrun_value *input, const midrun_call *call);
void count_deltas(void *count, const midrun_value *event);
void count_calls(void *count, const midrun_value *input, const midrun_call *call);
