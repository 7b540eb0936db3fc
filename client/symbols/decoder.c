#include "client/symbols/decoder.h"

#include <capstone/capstone.h>
#include <dlfcn.h>
#include <elf.h>
#include <glib.h>

#define LIBRARY "libcapstone.so." G_STRINGIFY(CS_API_MAJOR)
#define MAX_X86_SIZE 15

#define FUNCTION(name) __typeof__(cs_##name) *name
#define LOAD(library, name) (capstone.name = dlsym(library, "cs_" #name))

static struct {
    FUNCTION(open);
    FUNCTION(close);
    FUNCTION(option);
    FUNCTION(disasm_iter);
} capstone;

struct decoder {
    unsigned machine;
    csh handle;
};

struct error *decoder_create(unsigned machine, struct decoder **decoder)
{
    bool is_x86 = machine == EM_X86_64 || machine == EM_386;
    if (!is_x86 && machine != EM_AARCH64)
        return error_new("its processor is neither x86 nor aarch64");
    void *library = dlopen(LIBRARY, RTLD_LAZY);
    if (!library || !LOAD(library, open) || !LOAD(library, close) || !LOAD(library, option) ||
        !LOAD(library, disasm_iter))
        return error_new("%s; install Capstone", dlerror());
    cs_mode mode = !is_x86 ? CS_MODE_ARM : machine == EM_386 ? CS_MODE_32 : CS_MODE_64;
    csh handle;
    if (capstone.open(is_x86 ? CS_ARCH_X86 : CS_ARCH_ARM64, mode, &handle) != CS_ERR_OK)
        return error_new(LIBRARY " was built without its processor");
    if (is_x86)
        capstone.option(handle, CS_OPT_SYNTAX, CS_OPT_SYNTAX_ATT);
    *decoder = NEW(struct decoder);
    **decoder = (struct decoder){machine, handle};
    return NULL;
}

void decoder_destroy(struct decoder *decoder)
{
    if (decoder)
        capstone.close(&decoder->handle);
    free(decoder);
}

static void skip_x86_operands(struct cursor *code)
{
    unsigned modrm = cursor_u8(code), mod = modrm >> 6, base = modrm & 7;
    if (mod != 3 && base == 4)
        base = cursor_u8(code) & 7;
    cursor_take(code, mod == 1 ? 1 : mod == 2 || (mod == 0 && base == 5) ? 4 : 0);
}

/*
 * Capstone lacks many newer instructions, such as the AVX-512 that glibc's string functions use,
 * and gets the length of some wrong. They are all in opcode maps of a regular form, so their length
 * can be found without knowing them, and what follows is still read right. 0 for any other.
 */
static size_t x86_extension_size(struct cursor code, bool *is_vector)
{
    const uint8_t *start = code.at;
    unsigned first = cursor_u8(&code), map = 1;
    while (first == 0x66 || first == 0x67 || first == 0xf2 || first == 0xf3 || first == 0x64 ||
           first == 0x65 || first == 0x2e || first == 0x3e || first >> 4 == 4)
        first = cursor_u8(&code);
    *is_vector = first == 0xc4 || first == 0xc5 || first == 0x62;
    if (!*is_vector && first != 0x0f)
        return 0;
    if (first == 0xc4 || first == 0x62)
        map = cursor_u8(&code) & 7;
    cursor_take(&code, first == 0x62 ? 2 : *is_vector);
    unsigned opcode = cursor_u8(&code);
    if (!*is_vector && (opcode == 0x38 || opcode == 0x3a)) {
        map = opcode == 0x38 ? 2 : 3;
        opcode = cursor_u8(&code);
    }
    if (map != 1 || opcode != 0x77) /* vzeroupper */
        skip_x86_operands(&code);
    bool has_byte =
        map == 3 || (map == 1 && ((opcode >= 0x70 && opcode <= 0x73) ||
                                  (opcode >= 0xc4 && opcode <= 0xc6) || opcode == 0xc2));
    cursor_take(&code, has_byte);
    return code.failed || code.at - start > MAX_X86_SIZE ? 0 : (size_t)(code.at - start);
}

static void find_x86_targets(const cs_insn *instruction, struct decoded *decoded)
{
    const char *space = strrchr(instruction->mnemonic, ' '), *operands = instruction->op_str;
    const char *verb = space ? space + 1 : instruction->mnemonic;
    if ((*verb == 'j' || g_str_has_prefix(verb, "call") || g_str_has_prefix(verb, "loop")) &&
        g_ascii_isdigit(*operands))
        decoded->branch = g_ascii_strtoull(operands, NULL, 0);
    const char *distance = strstr(operands, "(%rip)");
    if (!distance)
        return;
    while (distance > operands && strchr("-x0123456789abcdef", distance[-1]))
        distance--;
    decoded->reference =
        instruction->address + instruction->size + (uint64_t)g_ascii_strtoll(distance, NULL, 0);
}

static void find_aarch64_target(const cs_insn *instruction, struct decoded *decoded)
{
    static const char *const branches[] = {"b", "bl", "cbz", "cbnz", "tbz", "tbnz", NULL};
    const char *number = strrchr(instruction->op_str, '#');
    if (number && (g_strv_contains(branches, instruction->mnemonic) ||
                   g_str_has_prefix(instruction->mnemonic, "b.")))
        decoded->branch = g_ascii_strtoull(number + 1, NULL, 0);
}

static void show_bytes(const uint8_t *bytes, struct decoded *decoded)
{
    char *end = g_stpcpy(decoded->text, ".byte");
    for (size_t i = 0; i < decoded->size; i++)
        end += g_snprintf(end, sizeof(",0x00"), "%c0x%02x", i ? ',' : ' ', bytes[i]);
}

void decoder_next(struct decoder *decoder, struct cursor *code, uint64_t address,
                  struct decoded *decoded)
{
    *decoded = (struct decoded){.size = decoder->machine == EM_AARCH64 ? 4 : 1};
    bool is_vector = false;
    if (decoder->machine == EM_X86_64)
        decoded->size = MAX(x86_extension_size(*code, &is_vector), 1);
    decoded->size = MIN(decoded->size, cursor_left(code));

    const uint8_t *bytes = code->at;
    size_t left = cursor_left(code);
    cs_insn instruction = {0};
    if (!capstone.disasm_iter(decoder->handle, &bytes, &left, &address, &instruction) ||
        (is_vector && instruction.size != decoded->size)) {
        show_bytes(cursor_take(code, decoded->size), decoded);
        return;
    }
    cursor_take(code, decoded->size = instruction.size);
    g_snprintf(decoded->text, sizeof(decoded->text), *instruction.op_str ? "%-7s %s" : "%s%s",
               instruction.mnemonic, instruction.op_str);
    (decoder->machine == EM_AARCH64 ? find_aarch64_target : find_x86_targets)(&instruction,
                                                                              decoded);
}
