#include "ptx.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { NAME = 64, SLOTS = 512, INSTRUCTIONS = 256 };
enum { TID, NTID, CTAID, SPECIAL_COUNT };
typedef enum { PARAM64, PARAM32, CVTA, MOV, MAD, MUL_WIDE, ADD, LOAD, STORE, RET, OPCODE_COUNT } Opcode;

/* A letter for each operand. Registers: w 32 bits, d 64 bits; in capitals, or a constant.
 * s: as W, or a special register. a: [address register]. p, P: [parameter] of 32, 64 bits. */
static const struct { const char *name, *operands; } FORMS[OPCODE_COUNT] = {
    [PARAM64] = {"ld.param.u64", "dP"}, [PARAM32] = {"ld.param.u32", "wp"},
    [CVTA] = {"cvta.to.global.u64", "dd"}, [MOV] = {"mov.u32", "ws"},
    [MAD] = {"mad.lo.u32", "wWWW"}, [MUL_WIDE] = {"mul.wide.u32", "dWW"},
    [ADD] = {"add.u64", "dDD"}, [LOAD] = {"ld.global.u32", "wa"},
    [STORE] = {"st.global.u32", "aw"}, [RET] = {"ret", ""},
};

/* Registers, constants and parameters all live in slots. A parameter's value is its position. */
typedef struct { char name[NAME], kind; uint64_t value; } Slot;
typedef struct { Opcode opcode; int slots[4]; } Instruction;

struct Kernel {
    char name[NAME];
    int target, slot_count, length;
    Slot slots[SLOTS];
    Instruction code[INSTRUCTIONS];
};

static int declare(Kernel *kernel, const char *name, char kind, uint64_t value) {
    if (!kind || kernel->slot_count == SLOTS) return -1;
    Slot *slot = &kernel->slots[kernel->slot_count];
    snprintf(slot->name, NAME, "%s", name);
    slot->kind = kind;
    slot->value = value;
    return kernel->slot_count++;
}

static int find(const Kernel *kernel, const char *name, char kind) {
    for (int i = 0; i < kernel->slot_count; i++)
        if (kernel->slots[i].kind == kind && !strcmp(kernel->slots[i].name, name)) return i;
    return -1;
}

static char by_width(const char *type, char narrow, char wide) {
    if (!strchr("ubs", type[0])) return 0;
    return !strcmp(type + 1, "32") ? narrow : !strcmp(type + 1, "64") ? wide : 0;
}

static int operand(Kernel *kernel, const char *text, char form) {
    char inner[NAME], closing, *end;
    if (strchr("apP", form)) {
        if (sscanf(text, "[%63[^]]%c", inner, &closing) != 2) return -1;
        return find(kernel, inner, form == 'a' ? 'd' : form);
    }
    if (form == 's' && find(kernel, text, 's') >= 0) return find(kernel, text, 's');
    uint64_t constant = strtoull(text, &end, 0);
    if (!*end) return strchr("WDs", form) ? declare(kernel, "", 'c', constant) : -1;
    return find(kernel, text, strchr("dD", form) ? 'd' : 'w');
}

static bool parse_registers(Kernel *kernel, char **rest) {
    const char *type = strtok_r(NULL, " ", rest);
    char kind = type && type[0] == '.' && type[1] ? by_width(type + 1, 'w', 'd') : 0;
    for (char *word; (word = strtok_r(NULL, " ,", rest));) {
        char stem[32], name[NAME];
        int count;
        if (sscanf(word, "%31[^<]<%d>", stem, &count) != 2) {
            if (declare(kernel, word, kind, 0) < 0) return false;
            continue;
        }
        for (int i = 0; i < count; i++) {
            snprintf(name, NAME, "%s%d", stem, i);
            if (declare(kernel, name, kind, 0) < 0) return false;
        }
    }
    return kind;
}

static bool parse_statement(Kernel *kernel, char *text) {
    char *rest, *word = strtok_r(text, " ", &rest);
    if (!word) return true;
    if (!strcmp(word, ".reg")) return parse_registers(kernel, &rest);
    Opcode opcode = 0;
    while (opcode < OPCODE_COUNT && strcmp(word, FORMS[opcode].name)) opcode++;
    if (opcode == OPCODE_COUNT || kernel->length == INSTRUCTIONS) return false;
    Instruction *instruction = &kernel->code[kernel->length++];
    instruction->opcode = opcode;
    for (int i = 0; FORMS[opcode].operands[i]; i++) {
        word = strtok_r(NULL, " ,", &rest);
        if (!word || (instruction->slots[i] = operand(kernel, word, FORMS[opcode].operands[i])) < 0) return false;
    }
    return !strtok_r(NULL, " ", &rest);
}

static bool parse_parameters(Kernel *kernel, char *text) {
    char *rest, type[8], name[NAME];
    int position = 0;
    for (char *part = strtok_r(text, ",", &rest); part; part = strtok_r(NULL, ",", &rest)) {
        if (sscanf(part, " .param .%7s %63s", type, name) != 2) return false;
        if (declare(kernel, name, by_width(type, 'p', 'P'), position++) < 0) return false;
    }
    return true;
}

static void blank_comments_and_line_ends(char *text) {
    for (bool comment = false; *text; text++) {
        comment = *text != '\n' && (comment || !strncmp(text, "//", 2));
        if (comment || strchr("\t\r\n", *text)) *text = ' ';
    }
}

static bool parse_module(Kernel *kernel, char *text) {
    int header = 0;
    sscanf(text, " .version %*d.%*d .target sm_%d .address_size 64 %n", &kernel->target, &header);
    char *entry = text + header, *open = strchr(entry, '('), *close = strchr(entry, ')');
    char *body = strchr(entry, '{'), *end = strchr(entry, '}'), *rest;
    if (!header || !open || !close || !body || !end || open > close || close > body || body > end) return false;
    if (end[1 + strspn(end + 1, " ")]) return false;
    *open = *close = *end = '\0';
    if (!strncmp(entry, ".visible ", 9)) entry += 9;
    if (sscanf(entry, " .entry %63s", kernel->name) != 1 || !parse_parameters(kernel, open + 1)) return false;
    for (char *part = strtok_r(body + 1, ";", &rest); part; part = strtok_r(NULL, ";", &rest))
        if (!parse_statement(kernel, part)) return false;
    return true;
}

Kernel *ptx_parse(const char *text) {
    static const char *const SPECIAL[] = {[TID] = "%tid.x", [NTID] = "%ntid.x", [CTAID] = "%ctaid.x"};
    Kernel *kernel = calloc(1, sizeof *kernel);
    char *copy = strdup(text);
    for (int i = 0; i < SPECIAL_COUNT; i++) declare(kernel, SPECIAL[i], 's', 0);
    blank_comments_and_line_ends(copy);
    bool understood = parse_module(kernel, copy);
    free(copy);
    if (understood) return kernel;
    free(kernel);
    return NULL;
}

const char *ptx_name(const Kernel *kernel) { return kernel->name; }

int ptx_target(const Kernel *kernel) { return kernel->target; }

static bool run_thread(const Kernel *kernel, uint64_t *values, void **parameters, Memory memory, uint32_t flip) {
    for (const Instruction *step = kernel->code; step < kernel->code + kernel->length; step++) {
        uint64_t *first = &values[step->slots[0]];
        uint64_t a = values[step->slots[1]], b = values[step->slots[2]], c = values[step->slots[3]];
        uint32_t *cell;
        switch (step->opcode) {
        case PARAM64: *first = *(uint64_t *)parameters[a]; break;
        case PARAM32: *first = *(uint32_t *)parameters[a]; break;
        case CVTA: *first = a; break;
        case MOV: *first = (uint32_t)a; break;
        case MAD: *first = (uint32_t)(a * b + c); break;
        case MUL_WIDE: *first = (uint64_t)(uint32_t)a * (uint32_t)b; break;
        case ADD: *first = a + b; break;
        case LOAD:
            if (a % 4 || !(cell = memory(a, 4))) return false;
            *first = *cell;
            break;
        case STORE:
            if (*first % 4 || !(cell = memory(*first, 4))) return false;
            *cell = (uint32_t)a ^ flip;
            break;
        default: return true;
        }
    }
    return true;
}

bool ptx_run(const Kernel *kernel, unsigned blocks, unsigned threads, void **parameters, Memory memory,
             uint32_t flip) {
    uint64_t values[SLOTS];
    for (unsigned block = 0; block < blocks; block++)
        for (unsigned thread = 0; thread < threads; thread++) {
            for (int i = 0; i < kernel->slot_count; i++) values[i] = kernel->slots[i].value;
            values[TID] = thread, values[NTID] = threads, values[CTAID] = block;
            if (!run_thread(kernel, values, parameters, memory, flip)) return false;
        }
    return true;
}
