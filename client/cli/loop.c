#include "client/cli/loop.h"

#include <signal.h>

struct error *loop_create(struct event_base **base)
{
    struct event_config *config = event_config_new();
    event_config_require_features(config, EV_FEATURE_FDS); /* stdin may be a plain file */
    event_config_set_flag(config, EVENT_BASE_FLAG_IGNORE_ENV);
    *base = event_base_new_with_config(config);
    event_config_free(config);
    return *base ? NULL : error_new("cannot create an event loop");
}

void loop_run(struct event_base *base, event_callback_fn on_signal, void *context)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGWINCH};
    struct event *events[COUNT_OF(numbers)];
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        events[i] = evsignal_new(base, numbers[i], on_signal, context);
        struct sigaction before;
        sigaction(numbers[i], NULL, &before);
        if (numbers[i] != SIGHUP || before.sa_handler != SIG_IGN) /* as under nohup */
            event_add(events[i], NULL);
    }
    event_base_dispatch(base);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        event_free(events[i]);
}
