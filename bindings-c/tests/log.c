// The log function.

#include "support.h"

static char lines[8192];
static counter warnings, destroyed;

static void keep(void *user_data, midrun_log_level level, const char *line) {
    CHECK(strlen(lines) + strlen(line) + 2 < sizeof lines);
    strcat(strcat(lines, line), "\n");
    FAILS(MIDRUN_WOULD_DEADLOCK, "log function", midrun_set_log(MIDRUN_LOG_OFF, NULL, NULL, NULL));
    if (level == MIDRUN_LOG_WARN) bump(&warnings);
}

static void run_with_a_retry(void) {
    midrun_session *session = open_session(JSON({
        "model": {"replies": [{"status": 429, "error": "hunter2"}, "hunter2"]}, "retry": {"baseDelayMs": 1}
    }));
    ENDS(start(session, "hunter2"), MIDRUN_OK, NULL, NULL);
    midrun_session_free(session);
}

TEST(the_log_explains_a_retry_and_quotes_nothing) {
    OK(midrun_set_log(MIDRUN_LOG_INFO, keep, &destroyed, bump));
    run_with_a_retry();
    await(&warnings, 2);
    OK(midrun_set_log(MIDRUN_LOG_OFF, NULL, NULL, NULL));
    CHECK(destroyed == 1);
    CONTAINS(lines, "error=rate_limited");
    CONTAINS(lines, "the work settled");
    CHECK(!strstr(lines, "hunter2") && !strstr(lines, "waiting for"));
    run_with_a_retry();
    CHECK(warnings == 2);
}

TEST(a_refused_log_function_is_destroyed) {
    FAILS(MIDRUN_INVALID_INPUT, "level", midrun_set_log(7, keep, &destroyed, bump));
    FAILS(MIDRUN_INVALID_INPUT, "log is NULL", midrun_set_log(MIDRUN_LOG_WARN, NULL, &destroyed, bump));
    CHECK(destroyed == 2);
}
