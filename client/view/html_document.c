#include "client/view/html_document.h"

#include <nettle/base64.h>
#include <nettle/sha2.h>

/* From web/web.S. */
extern const char web_markup[], web_style[], web_script[];

/* As `categories` in web/data.js. */
enum {
    CODE_NATIVE,
    CODE_KERNEL,
    CODE_RUNTIME,
    CODE_NONE
};

static void print_hash(const char *text, FILE *out)
{
    struct sha256_ctx hash;
    uint8_t digest[SHA256_DIGEST_SIZE];
    char encoded[BASE64_ENCODE_RAW_LENGTH(SHA256_DIGEST_SIZE) + 1] = {0};
    sha256_init(&hash);
    sha256_update(&hash, strlen(text), (const uint8_t *)text);
    sha256_digest(&hash, sizeof(digest), digest);
    base64_encode_raw(encoded, sizeof(digest), digest);
    fprintf(out, "'sha256-%s'", encoded);
}

void document_begin(struct document *document, FILE *out)
{
    document->out = out;
    document->cells = 0;
    document->facts = json_object_new_object();
    put(document->facts, "metrics", json_object_new_array());
    put(document->facts, "summary", json_object_new_array());

    /* The browser then runs only this script, loads nothing, and makes no markup from text. */
    fputs("<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
          "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
          "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'; script-src ",
          out);
    print_hash(web_script, out);
    fputs("; style-src ", out);
    print_hash(web_style, out);
    fprintf(out,
            "\">\n<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
            "<title>Sonde</title>\n<style>%s</style>\n%s",
            web_style, web_markup);
}

void document_end(struct document *document)
{
    FILE *out = document->out;
    put(document->facts, "cells", json_object_new_uint64(document->cells));
    fputs("<script type=\"application/json\" id=\"facts\">", out);
    int style = JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE;
    const char *text = json_object_to_json_string_ext(document->facts, style);
    /* Nothing can end the element, or open a comment in it, without a '<'. */
    for (const char *sign; (sign = strchr(text, '<')); text = sign + 1) {
        fwrite(text, 1, (size_t)(sign - text), out);
        fputs("\\u003c", out);
    }
    fprintf(out, "%s</script>\n<script type=\"module\">%s</script>\n</html>\n", text, web_script);
    json_object_put(TAKE(document->facts));
}

void document_add_slice(struct document *document, const struct slice *slice)
{
    struct block *block = &document->block;
    block_number(block, slice->metric);
    block_number(block, slice->life);
    block_number(block, slice->begin_us);
    block_number(block, slice->end_us - slice->begin_us);
    block_double(block, slice->unit);
    block_number(block, slice->count);
    for (const struct slice_cell *cell = slice->cells; cell < slice->cells + slice->count; cell++) {
        bool differs = cell->weight != slice->unit;
        block_number(block, (uint64_t)cell->stack << 1 | differs);
        if (differs)
            block_float(block, (float)(cell->weight / slice->unit));
    }
    document->cells += slice->count;
}

void document_add_stack(struct document *document, uint32_t call, size_t cause, uint32_t site)
{
    block_number(&document->block, call);
    block_number(&document->block, cause);
    block_number(&document->block, site);
}

void document_add_metric(struct document *document, const char *name, bool in_seconds)
{
    json_object *metric = append_object(json_object_object_get(document->facts, "metrics"));
    put(metric, "name", new_text(name));
    put(metric, "in_seconds", json_object_new_boolean(in_seconds));
}

void document_add_steps(struct document *document, const struct steps *steps)
{
    put(document->facts, "begin_us", json_object_new_uint64(steps->begin_us));
    put(document->facts, "end_us", json_object_new_uint64(steps->end_us));
    put(document->facts, "step_us", json_object_new_uint64(steps->step_us));
}

void document_say(void *document, const char *label, const char *text, bool warning)
{
    json_object *list = json_object_object_get(((struct document *)document)->facts, "summary");
    size_t count = json_object_array_length(list);
    if (!*label && count)
        warning = json_object_get_boolean(
            json_object_object_get(json_object_array_get_idx(list, count - 1), "warning"));
    json_object *paragraph = append_object(list);
    put(paragraph, "label", new_text(label));
    put(paragraph, "text", new_text(text));
    put(paragraph, "warning", json_object_new_boolean(warning));
}

static unsigned code_of(const struct frame *frame)
{
    if (frame->module == NO_MODULE)
        return g_str_equal(frame->function, special_node_name(NODE_KERNEL)) ? CODE_KERNEL
                                                                            : CODE_NONE;
    return frame->kind == FRAME_KERNEL ? CODE_KERNEL
           : frame->kind == FRAME_JIT  ? CODE_RUNTIME
                                       : CODE_NATIVE;
}

static void add_frames(struct document *document, const struct call_tree *tree,
                       const char *const *modules)
{
    json_object *functions = put(document->facts, "functions", json_object_new_array());
    json_object *names = put(document->facts, "modules", json_object_new_array());
    AUTO(map_deinit) struct map ids = {0};
    block_begin(&document->block, document->out, "frames");
    for (size_t i = 0; i < tree->frames.count; i++) {
        const struct frame *frame = &tree->frames.items[i];
        json_object_array_add(functions, new_text(frame->function));
        size_t module = map_id(&ids, (uintptr_t)modules[i]);
        if (module == json_object_array_length(names))
            json_object_array_add(names, new_text(modules[i]));
        block_number(&document->block, module);
        block_number(&document->block, code_of(frame));
    }
    block_end(&document->block);
}

void document_add_calls(struct document *document, const struct call_tree *tree,
                        const char *const *modules)
{
    add_frames(document, tree, modules);
    block_begin(&document->block, document->out, "calls");
    for (size_t id = 1; id < tree->calls.count; id++) {
        const struct call *call = &tree->calls.items[id];
        block_number(&document->block, id - call->parent);
        block_number(&document->block, call->frame);
        block_number(&document->block, call->inlined);
    }
    block_end(&document->block);
}
