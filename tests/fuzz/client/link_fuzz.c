/*
 * Messages on the link. From the agent they go through the whole recorder, into a result. From the
 * client they go as far as the framing, the tether and the channels: the rest of what a client may
 * send is orders to run and signal programs.
 */
#include "client/store/recorder.h"
#include "common/tether.h"
#include "tests/fuzz/client/script.h"

#include <event2/bufferevent.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>

/* In place of client/remote/remote.c: a pair of sockets. */
struct remote {
    struct bufferevent *stream;
    int peer;
    remote_reopened_fn *reopened;
    void *context;
};

static struct event_base *base;

struct bufferevent *remote_stream(struct remote *remote)
{
    return remote->stream;
}

uint64_t remote_uploaded_bytes(const struct remote *remote)
{
    return 0;
}

const char *remote_last_words(struct remote *remote)
{
    return "";
}

void remote_cancel(struct remote *remote)
{
    remote->reopened = NULL;
}

void remote_reopen(struct remote *remote, unsigned delay_ms, remote_reopened_fn *reopened,
                   void *context)
{
    bufferevent_free(TAKE(remote->stream));
    remote->reopened = reopened;
    remote->context = context;
}

static void connect_pair(struct remote *remote)
{
    int ends[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) == 0);
    remote->stream = bufferevent_socket_new(base, ends[0], BEV_OPT_CLOSE_ON_FREE);
    remote->peer = ends[1];
}

static void run_loop(void)
{
    event_base_loop(base, EVLOOP_NONBLOCK);
}

static void put_step(struct evbuffer *output, const Pb__Step *step)
{
    Pb__Message *message = step->message;
    if (message && message->kind_case == PB__MESSAGE__KIND_BATCH)
        script_fill_batch(step, message->batch);
    if (message && message->kind_case == PB__MESSAGE__KIND_CHUNK && message->chunk->zstd.len)
        message->chunk->zstd = script_compress(message->chunk->zstd);
    if (message)
        wire_put(output, message);
    if (step->noise.len)
        evbuffer_add(output, step->noise.data, step->noise.len);
}

static int open_null(void)
{
    return open("/dev/null", O_RDWR | O_CLOEXEC);
}

static void on_begun(void *context, const Pb__Header *header, struct channels *channels)
{
    if (!channels)
        return;
    channels_send_from(channels, STDIN_FILENO, fuzz_file("input", 5));
    channels_receive_to(channels, STDOUT_FILENO, open_null());
}

static void on_progress(void *context, const struct recording *recording)
{
    REQUIRE(strlen(recording->session) <= SESSION_NAME_LIMIT);
}

static void on_notice(void *context, const char *message)
{
    fuzz_touch(message);
}

static void on_writing(void *context, unsigned channel, const uint8_t *bytes, size_t size)
{
    REQUIRE(channel < CHANNEL_COUNT);
}

static void on_ended(void *context, struct error *error)
{
    bool *ended = context;
    REQUIRE(!*ended);
    *ended = true;
    error_destroy(error);
}

static void play_agent(struct remote *remote, const Pb__Script *script, const bool *ended)
{
    struct evbuffer *output = evbuffer_new();
    for (size_t i = 0; i < script->n_steps && !*ended; i++) {
        put_step(output, script->steps[i]);
        evbuffer_write(output, remote->peer);
        run_loop();
        if (!script->steps[i]->cut)
            continue;
        close_fd(&remote->peer);
        run_loop();
        if (remote->reopened) {
            connect_pair(remote);
            TAKE(remote->reopened)(remote->context, NULL);
        }
    }
    evbuffer_free(output);
    close_fd(&remote->peer);
}

static void free_message(void *message)
{
    protobuf_c_message_free_unpacked(message, NULL);
}

static void fuzz_client(const Pb__Script *script)
{
    AUTO_FREE char *path = fuzz_path("result");
    AUTO(result_discard) struct result result;
    int journal;
    REQUIRE_OK(result_create(path, &result));
    REQUIRE_OK(result_add_stream(&result, 0, &journal));
    struct remote remote = {0};
    connect_pair(&remote);
    bool ended = false;
    struct recorder_hooks hooks = {.context = &ended,
                                   .begun = on_begun,
                                   .progress = on_progress,
                                   .notice = on_notice,
                                   .writing = on_writing,
                                   .ended = on_ended};
    struct recorder *recorder =
        recorder_start(base, &remote, &result, journal, script->start, &hooks);
    play_agent(&remote, script, &ended);
    free_message(recorder_state(recorder)->totals);
    free_message(recorder_state(recorder)->survey);
    recorder_destroy(recorder);
    if (remote.stream)
        bufferevent_free(remote.stream);
}

static void on_idle(void *context)
{
}

static struct error *take_all(struct wire_reader *reader, struct evbuffer *input,
                              struct tether *tether, struct channels *channels)
{
    for (const Pb__Message *message;;) {
        TRY(wire_take(reader, input, &message));
        if (!message)
            return NULL;
        TRY(tether_note(tether, message, reader->size));
        Pb__Message__KindCase kind = message->kind_case;
        if (kind == PB__MESSAGE__KIND_DATA || kind == PB__MESSAGE__KIND_CREDIT)
            TRY(channels_handle(channels, message));
        if (kind == PB__MESSAGE__KIND_RESUME) {
            struct evbuffer *link = tether->link;
            tether_disconnect(tether);
            TRY(tether_connect(tether, link, message->resume->received));
        }
        run_loop();
    }
}

static void fuzz_agent(const Pb__Script *script)
{
    struct evbuffer *input = evbuffer_new(), *link = evbuffer_new();
    struct wire_reader reader = {0};
    struct tether tether;
    tether_init(&tether);
    REQUIRE_OK(tether_connect(&tether, link, 0));
    struct channels *channels =
        channels_create(base, tether.output, (struct channel_hooks){.idle = on_idle});
    channels_receive_to(channels, STDIN_FILENO, open_null());
    channels_send_from(channels, STDOUT_FILENO, fuzz_file("output", 6));
    for (size_t i = 0; i < script->n_steps; i++)
        put_step(input, script->steps[i]);
    error_destroy(take_all(&reader, input, &tether, channels));
    channels_destroy(channels);
    tether_deinit(&tether);
    decoder_deinit(&reader.decoder);
    evbuffer_free(input);
    evbuffer_free(link);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)signal(SIGPIPE, SIG_IGN);
    setenv("XDG_CACHE_HOME", "/dev/null", true); /* or a file would travel only once */
    struct event_config *config = event_config_new();
    event_config_require_features(config, EV_FEATURE_FDS);
    base = event_base_new_with_config(config);
    event_config_free(config);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const Pb__Script *script = script_parse(data, size);
    if (script && script->to_agent)
        fuzz_agent(script);
    else if (script && script->start)
        fuzz_client(script);
    run_loop(); /* libevent frees some things late */
    return 0;
}
