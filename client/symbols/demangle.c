#include "client/symbols/demangle.h"

#include <glib.h>
#include <setjmp.h>
#include <string.h>

/* Keeps out libiberty.h, whose xrealloc() and the like are not ours. */
#define LIBIBERTY_H
#include <libiberty/demangle.h>

/* A short symbol can refer back to itself until it fills the memory. */
#define MAX_DEMANGLED (64 * KIB)
/* The C++ demangler takes over 70 bytes of stack for each byte of a symbol. */
#define MAX_MANGLED (16 * KIB)

static bool is_number(const char *text, size_t length)
{
    return length && strspn(text, "0123456789") >= length;
}

/* Clones that are work of their own, such as OpenMP regions, are not among these. */
static bool is_clone_word(const char *text, size_t length)
{
    static const char *const words[] = {"cold",     "part",       "isra",        "constprop",
                                        "lto_priv", "localalias", "llvm",        "__uniq",
                                        "__part",   "argprom",    "specialized", "clone"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (strlen(words[i]) == length && memcmp(words[i], text, length) == 0)
            return true;
    }
    return false;
}

size_t symbol_stem_length(const char *symbol)
{
    size_t stem = strcspn(symbol, "@");
    for (size_t end = stem;;) {
        const char *dot = memrchr(symbol, '.', end);
        if (!dot) /* Nested functions are numbered, with no word before the number. */
            return end;
        size_t length = end - (size_t)(dot - symbol) - 1;
        bool is_word = is_clone_word(dot + 1, length);
        if (dot == symbol || (!is_word && !is_number(dot + 1, length)))
            return stem;
        end = (size_t)(dot - symbol);
        if (is_word)
            stem = end;
    }
}

bool symbol_is_mangled(const char *symbol)
{
    return symbol[0] == '_' && (symbol[1] == 'Z' || symbol[1] == 'R');
}

struct output {
    GString *text;
    jmp_buf too_long;
};

static void collect(const char *piece, size_t length, void *context)
{
    struct output *output = context;
    if (output->text->len + length > MAX_DEMANGLED)
        longjmp(output->too_long, 1);
    g_string_append_len(output->text, piece, (gssize)length);
}

/*
 * libiberty gives up on an identifier of Rust's older mangling at the first character that is not
 * ASCII, and prints the rest of it with its escapes.
 */
static void finish_rust_escapes(GString *text)
{
    static const char *const escapes[][2] = {{"$C$", ","},  {"$SP$", "@"}, {"$BP$", "*"},
                                             {"$RF$", "&"}, {"$LT$", "<"}, {"$GT$", ">"},
                                             {"$LP$", "("}, {"$RP$", ")"}, {"..", "::"}};
    const char *first = strchr(text->str, '$');
    if (!first)
        return;
    g_autofree char *rest = g_strdup(first);
    g_string_truncate(text, (size_t)(first - text->str));
    for (const char *at = rest; *at;) {
        size_t i = 0, digits = g_str_has_prefix(at, "$u") ? strspn(at + 2, "0123456789abcdef") : 0;
        while (i < COUNT_OF(escapes) && !g_str_has_prefix(at, escapes[i][0]))
            i++;
        gunichar code = digits && digits <= 6 ? (gunichar)strtoul(at + 2, NULL, 16) : 0;
        if (i < COUNT_OF(escapes)) {
            g_string_append(text, escapes[i][1]);
            at += strlen(escapes[i][0]);
        } else if (code && at[2 + digits] == '$' && g_unichar_validate(code)) {
            g_string_append_unichar(text, code);
            at += digits + strlen("$u$");
        } else {
            g_string_append_c(text, *at++);
        }
    }
}

static bool demangle_into(GString *text, const char *symbol, int detail)
{
    g_string_truncate(text, 0);
    struct output output = {.text = text};
    if (setjmp(output.too_long))
        return false;
    /* Rust's older mangling is valid C++ too, so it goes first. */
    if (rust_demangle_callback(symbol, DMGL_NO_OPTS, collect, &output)) {
        if (symbol[1] == 'Z')
            finish_rust_escapes(text);
        return true;
    }
    g_string_truncate(text, 0);
    /* The library's own limit is on length, and refuses many real templates. */
    int options = detail | DMGL_ANSI | DMGL_RET_DROP | DMGL_NO_RECURSE_LIMIT;
    return cplus_demangle_v3_callback(symbol, options, collect, &output);
}

char *symbol_demangle(const char *symbol)
{
    const char *infix = g_str_has_prefix(symbol, "__") ? strstr(symbol + 2, "_MOD_") : NULL;
    if (infix) /* gfortran's module procedures */
        return g_strdup_printf("%.*s::%s", (int)(infix - symbol - 2), symbol + 2, infix + 5);
    size_t length = strcspn(symbol, "@");
    if (!symbol_is_mangled(symbol) || length > MAX_MANGLED)
        return g_strdup(symbol);
    g_autofree char *mangled = g_strndup(symbol, length);
    GString *text = g_string_sized_new(2 * length);
    /* What the library cannot read is mostly in the types, and the name alone is still of use. */
    if (demangle_into(text, mangled, DMGL_PARAMS) || demangle_into(text, mangled, DMGL_NO_OPTS))
        g_string_append(text, symbol + length);
    else
        g_string_assign(text, symbol);
    return g_string_free(text, FALSE);
}
