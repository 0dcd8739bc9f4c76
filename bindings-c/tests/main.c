// Runs each test in a child process, so that a crash or a hang is that test's own:  tests [PART OF A NAME]

#include <sys/wait.h>

#include "support.h"

enum { MAX_TESTS = 200, PATIENCE_S = 180 };

static struct {
    const char *name;
    void (*run)(void);
} tests[MAX_TESTS];
static int test_count;

void add_test(const char *name, void (*run)(void)) {
    CHECK(test_count < MAX_TESTS);
    tests[test_count].name = name;
    tests[test_count++].run = run;
}

bool passes_apart(void (*body)(void)) {
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        alarm(PATIENCE_S);
        body();
        exit(0);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child);
    if (WIFSIGNALED(status)) fprintf(stderr, "%s\n", strsignal(WTERMSIG(status)));
    return status == 0;
}

int main(int count, char **arguments) {
    int ran = 0, failed = 0;
    unsetenv("MIDRUN_MODEL");
    for (int at = 0; at < test_count; at++) {
        if (count > 1 && !strstr(tests[at].name, arguments[1])) continue;
        ran++;
        if (!passes_apart(tests[at].run)) {
            failed++;
            printf("FAILED %s\n", tests[at].name);
        }
    }
    printf("%d of %d C tests passed\n", ran - failed, ran);
    return failed > 0 || ran == 0;
}
