#include "agentd/runtime/python/layout.h"

#define FIRST_PUBLISHER 13
#define LARGEST_STRUCTURE (1 * MIB)

static const struct python_layout fixed[] = {
    {6, 0, {0, 8}, {8, 152, 24}, 0, {24, 32, 120, 0}, {96, 104, 36, 112, 0}, 48, 72},
    {7, 24, {0, 8}, {8, 176, 24}, 0, {24, 32, 104, 0}, {96, 104, 36, 112, 0}, 48, 72},
    {8, 32, {0, 8}, {8, 176, 24}, 0, {24, 32, 104, 0}, {104, 112, 40, 120, 0}, 48, 72},
    {9, 32, {0, 8}, {8, 176, 24}, 0, {24, 32, 104, 0}, {104, 112, 40, 120, 0}, 48, 72},
    {10, 32, {0, 8}, {8, 176, 24}, 0, {24, 32, 96, 0}, {104, 112, 40, 120, 0}, 48, 72},
    {11, 40, {0, 16}, {8, 152, 56}, 8, {48, 32, 56, 68}, {112, 128, 72, 136, 184}, 48, 72},
    {12, 40, {0, 72}, {8, 136, 56}, 0, {8, 0, 56, 70}, {112, 128, 68, 136, 192}, 40, 56},
};

/* _Py_DebugOffsets has a layout of its own for each version. These are indexes of its words. */
static const struct {
    uint8_t thread, thread_id, frame, code, object, ascii_data;
} published[] = {
    {19, 24, 28, 34, 44, 70},
    {22, 27, 31, 39, 50, 80},
    {22, 30, 39, 47, 58, 92},
};

_Static_assert(COUNT_OF(fixed) == FIRST_PUBLISHER - PYTHON_OLDEST &&
                   COUNT_OF(published) == PYTHON_NEWEST + 1 - FIRST_PUBLISHER,
               "each version has a row");

static bool read_published(unsigned minor, struct cursor runtime, struct python_layout *layout)
{
    __auto_type at = &published[minor - FIRST_PUBLISHER];
    const char *cookie = cursor_take(&runtime, 8);
    uint32_t words[UINT8_MAX + 1] = {0};
    for (size_t i = 1; i <= at->ascii_data; i++) {
        uint64_t word = cursor_u64(&runtime);
        words[i] = (uint32_t)MIN(word, LARGEST_STRUCTURE);
    }
    const uint32_t *thread = words + at->thread, *frame = words + at->frame;
    const uint32_t *code = words + at->code, *object = words + at->object;
    *layout = (struct python_layout){.minor = minor,
                                     .interpreters = words[5],
                                     .interpreter = {words[8], words[9]},
                                     .thread = {thread[2], words[at->thread_id], thread[4]},
                                     .frame = {frame[1], frame[2], frame[3], frame[5]},
                                     .code = {code[1], code[3], code[5], code[4], code[9]},
                                     .ascii_data = words[at->ascii_data],
                                     .wide_data = words[at->ascii_data] + 16};
    uint32_t furthest = MAX(MAX(layout->ascii_data, frame[5]), MAX(code[4], code[5]));
    for (size_t i = 1; i <= 3; i++)
        furthest = MAX(furthest, MAX(frame[i], code[i]));
    /* If a release had added a word, PyObject would not be found in its place. */
    return !runtime.failed && memcmp(cookie, "xdebugpy", 8) == 0 && object[0] == OBJECT_LENGTH &&
           object[1] == OBJECT_TYPE && furthest + sizeof(uint64_t) <= LARGEST_HEADER;
}

bool python_layout_find(unsigned minor, struct cursor runtime, struct python_layout *layout)
{
    if (minor < PYTHON_OLDEST || minor > PYTHON_NEWEST)
        return false;
    if (minor >= FIRST_PUBLISHER)
        return read_published(minor, runtime, layout);
    *layout = fixed[minor - PYTHON_OLDEST];
    return true;
}
