// A chat on one thread, in a poll loop. A line that is typed while the agent works steers it.
//
//   cc chat.c $(pkg-config --cflags --libs midrun)

#include <fcntl.h>
#include <midrun.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void must(midrun_status status) {
    if (status != MIDRUN_OK) {
        fprintf(stderr, "%s: %s\n", midrun_error_code(), midrun_error_message());
        exit(1);
    }
}

static void wake(void *pipe_end) {
    // A write fails only when the pipe is full, and then the loop is awake anyway.
    ssize_t written = write(*(int *)pipe_end, "", 1);
    (void)written;
}

static void show(void *user_data, const midrun_value *event) {
    (void)user_data;
    fputs(midrun_text_delta(event).data, stdout);
    if (midrun_value_is(event, "/type", "turn_end")) {
        const char *error = midrun_value_text(event, "/message/errorMessage").data;
        puts(error ? error : "");
    }
}

static void stop(void *running, midrun_status status, const midrun_value *value) {
    (void)status, (void)value;
    *(bool *)running = false;
}

int main(void) {
    midrun_text scripted = MIDRUN_JSON({"model": {"replies": [
        {"text": "Type another line while this reply is still coming, and it will steer me.", "paceMs": 50},
        "Understood."
    ]}});
    const char *model = getenv("MIDRUN_MODEL");
    puts(model ? "Using the model in MIDRUN_MODEL." : "Using a scripted model; set MIDRUN_MODEL for a real one.");

    int woken[2];
    if (pipe(woken) != 0 || fcntl(woken[1], F_SETFL, O_NONBLOCK) != 0) return 1;
    midrun_session *session;
    must(midrun_session_new(model ? MIDRUN_NONE : scripted, &session));
    must(midrun_session_set_wake(session, wake, &woken[1], NULL));
    must(midrun_session_subscribe(session, 0, show, NULL, NULL, NULL));

    setvbuf(stdin, NULL, _IONBF, 0); // poll cannot see lines in stdio's buffer
    struct pollfd sources[] = {{.fd = woken[0], .events = POLLIN}, {.fd = STDIN_FILENO, .events = POLLIN}};
    midrun_text steer_if_busy = MIDRUN_JSON({"streamingBehavior": "steer"});
    char *line = NULL, byte;
    size_t room = 0;
    for (bool running = true; running && fflush(stdout) == 0 && poll(sources, 2, -1) > 0;) {
        if (sources[0].revents && read(woken[0], &byte, 1) == 1) must(midrun_session_dispatch(session));
        if (!sources[1].revents) continue;
        if (getline(&line, &room, stdin) < 0) {
            midrun_future *settled;
            must(midrun_session_settled(session, &settled));
            must(midrun_future_then(settled, stop, &running, NULL));
            midrun_future_free(settled);
            sources[1].fd = -1;
        } else if (midrun_session_submit(session, midrun_str(line), steer_if_busy, NULL) != MIDRUN_OK) {
            fprintf(stderr, "%s\n", midrun_error_message());
        }
    }
    free(line);
    midrun_session_free(session);
    return 0;
}
