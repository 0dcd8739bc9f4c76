// What the library does to its process: errors from outside, panics, signals, threads, fork and exit.

#include <arpa/inet.h>
#include <dirent.h>
#include <signal.h>
#include <sys/socket.h>

#include "support.h"

midrun_status midrun_test_panic(bool in_core);

static midrun_session *session;

TEST(bad_options_name_their_cause) {
    unsetenv("OPENAI_API_KEY");
    FAILS(MIDRUN_INVALID_OPTIONS, "line 1", midrun_session_new(STR("{model"), &session));
    FAILS(MIDRUN_INVALID_OPTIONS, "object", midrun_session_new(JSON([]), &session));
    FAILS(MIDRUN_INVALID_OPTIONS, "MIDRUN_MODEL", midrun_session_new(NONE, &session));
    FAILS(MIDRUN_INVALID_OPTIONS, "colour", midrun_session_new(JSON({"colour": 1}), &session));
    FAILS(MIDRUN_UNKNOWN_PROVIDER, "nobody", midrun_session_new(JSON({"model": "nobody/some"}), &session));
    FAILS(MIDRUN_MISSING_KEY, "OPENAI_API_KEY", midrun_session_new(JSON({"model": "openai/gpt-6.2-sol"}), &session));
    EQUAL(midrun_error_code(), "missing_key");
    CHECK(!session);
}

// Gives a listening socket on loopback, and points `session` at it.
static int serve_session_with(const midrun_attachment *functions, size_t count) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    int server = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(bind(server, (struct sockaddr *)&address, size) == 0 && listen(server, 4) == 0);
    CHECK(getsockname(server, (struct sockaddr *)&address, &size) == 0);
    char options[256];
    snprintf(options, sizeof options, JSON({
        "model": {"api": "openai-completions", "baseUrl": "%s:%d", "id": "mock"}, "retry": {"maxRetries": 0}
    }).data, "http://127.0.0.1", ntohs(address.sin_port));
    OK(midrun_session_new_with(STR(options), NULL, functions, count, &session));
    return server;
}

static int serve_session(void) { return serve_session_with(NULL, 0); }

TEST(a_key_and_headers_come_from_functions) {
    midrun_attachment functions[] = {{"/model/apiKey", answer_with, "\"tenant-key\"", NULL},
                                     {"/model/headers", answer_with, "{\"x-tenant\": \"a\"}", NULL}};
    const char echo[] = "HTTP/1.1 401 No\r\nContent-Length: 14\r\n\r\nnot tenant-key";
    int server = serve_session_with(functions, 2);
    midrun_future *run = start(session, "Go");
    int client = accept(server, NULL, NULL);
    char request[4096] = {0};
    CHECK(read(client, request, sizeof request - 1) > 0 && write(client, echo, strlen(echo)) > 0);
    CONTAINS(request, "authorization: Bearer tenant-key");
    CONTAINS(request, "x-tenant: a");
    ENDS(run, MIDRUN_AUTHENTICATION, NULL, NULL);
    CONTAINS(midrun_error_message(), "not [redacted]");
    midrun_session_free(session);
}

TEST(a_refused_connection_names_its_cause) {
    close(serve_session());
    ENDS(start(session, "Go"), MIDRUN_CONNECTION, NULL, NULL);
    CONTAINS(midrun_error_message(), "refused");
    midrun_session_free(session);
}

TEST(an_html_page_names_its_cause) {
    const char page[] = "HTTP/1.1 404 Not Found\r\nContent-Type: text/html\r\nContent-Length: 39\r\n\r\n"
                        "<html><title>Wrong place</title></html>";
    int server = serve_session();
    midrun_future *run = start(session, "Go");
    int client = accept(server, NULL, NULL);
    char request[4096];
    CHECK(read(client, request, sizeof request) > 0 && write(client, page, strlen(page)) > 0);
    ENDS(run, MIDRUN_PROVIDER, NULL, NULL);
    CONTAINS(midrun_error_message(), "404");
    midrun_session_free(session);
}

TEST(a_server_that_hangs_up_raises_no_sigpipe) {
    static char large[4 << 20];
    memset(large, 'x', sizeof large - 1);
    signal(SIGPIPE, SIG_DFL);
    int server = serve_session();
    midrun_future *run = start(session, large);
    close(accept(server, NULL, NULL));
    ENDS(run, MIDRUN_CONNECTION, NULL, NULL);
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    CHECK(signal(SIGPIPE, SIG_DFL) == SIG_DFL && !sigismember(&blocked, SIGPIPE));
    midrun_session_free(session);
}

TEST(a_panic_becomes_an_error) {
    FILE *reports = tmpfile();
    int saved = dup(STDERR_FILENO);
    dup2(fileno(reports), STDERR_FILENO);
    session = open_session(SCRIPT({"panic": true}, "Alive."));
    midrun_future *run = start(session, "Go");
    midrun_status ends[] = {midrun_future_wait(run, MIDRUN_FOREVER, NULL), midrun_test_panic(true),
                            midrun_test_panic(false)};
    dup2(saved, STDERR_FILENO);
    fclose(reports);
    CHECK(ends[0] == MIDRUN_INTERNAL && ends[1] == MIDRUN_INTERNAL && ends[2] == MIDRUN_INTERNAL);
    CONTAINS(midrun_error_message(), "panic");
    ENDS(start(session, "Again"), MIDRUN_OK, "/text", "\"Alive.\"");
    midrun_future_free(run);
    midrun_session_free(session);
}

static int count_entries(const char *path) {
    DIR *folder = opendir(path);
    int count = 0;
    while (readdir(folder)) count++;
    closedir(folder);
    return count;
}

TEST(an_idle_session_has_no_thread_or_descriptor) {
    counter unused = 0;
    midrun_session *sessions[100];
    int threads = count_entries("/proc/self/task"), descriptors = count_entries("/proc/self/fd");
    for (int at = 0; at < 100; at++) {
        sessions[at] = open_session(SCRIPT());
        OK(midrun_session_subscribe(sessions[at], 0, count_deltas, &unused, NULL, NULL));
        OK(midrun_session_add_tool(sessions[at], JSON({"name": "work"}), count_calls, &unused, NULL));
    }
    CHECK(threads == count_entries("/proc/self/task") && descriptors == count_entries("/proc/self/fd"));
    for (int at = 0; at < 100; at++) midrun_session_free(sessions[at]);
}

static void use_after_fork(void) {
    FAILS(MIDRUN_FORKED, "fork", midrun_session_steer(session, STR("Go"), NONE, NULL));
    midrun_session_free(session);
    // Leak checkers would miss the threads that the fork left behind, so this ends where they do not look.
    execlp("true", "true", (char *)NULL);
}

TEST(a_forked_child_gets_an_error) {
    session = open_session(SCRIPT("Done."));
    ENDS(start(session, "Go"), MIDRUN_OK, NULL, NULL);
    CHECK(passes_apart(use_after_fork));
    midrun_session_free(session);
}

static char file_options[256];
static int started[2], ended[2];

static void open_a_file_and_leave_a_fork_behind(void) {
    session = open_session(STR(file_options));
    if (fork() == 0) {
        char byte = 0;
        close(ended[1]);
        CHECK(write(started[1], &byte, 1) == 1 && read(ended[0], &byte, 1) == 0);
    }
    execlp("true", "true", (char *)NULL);
}

TEST(a_files_lock_ends_with_its_owner_though_a_fork_lives_on) {
    char path[] = "/tmp/midrun-XXXXXX", byte;
    CHECK(close(mkstemp(path)) == 0 && pipe(started) == 0 && pipe(ended) == 0);
    snprintf(file_options, sizeof file_options, JSON({"model": {"replies": []}, "sessionFile": "%s"}).data, path);
    CHECK(passes_apart(open_a_file_and_leave_a_fork_behind) && read(started[0], &byte, 1) == 1);
    midrun_session_free(open_session(STR(file_options)));
    unlink(path);
}

static counter deltas, destroyed;

static void stream(void) {
    session = open_session(SCRIPT({"text": "a b c d e f g h i j k l m n o p", "paceMs": 1, "hang": true}));
    OK(midrun_session_subscribe(session, 0, count_deltas, &deltas, NULL, NULL));
    OK(midrun_session_submit(session, STR("Go"), NONE, NULL));
    await(&deltas, 1);
}

TEST(a_program_may_exit_in_mid_stream) {
    for (int round = getenv("MIDRUN_STRESS") ? 200 : 5; round > 0; round--) CHECK(passes_apart(stream));
}

static void free_at_exit(void) {
    midrun_session_free(session);
    CHECK(destroyed == 1);
}

TEST(a_session_may_be_freed_at_exit) {
    stream();
    OK(midrun_session_on(session, "turn_end", answer_with, &destroyed, bump, NULL));
    atexit(free_at_exit);
}
