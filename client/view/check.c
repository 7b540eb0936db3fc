#include "client/view/check.h"

#include "client/view/json.h"
#include "client/view/page.h"
#include "client/view/summary.h"

#include <inttypes.h>

#define TITLE_WIDTH 18
#define EXTENT_WIDTH 8
#define REASON_COLUMN (TITLE_WIDTH + EXTENT_WIDTH)

static const struct analysis {
    const char *name, *title;
    const char *options; /* of `record`, that ask for it */
} analyses[] = {
    {"cpu", "CPU profile", ""},
    {"kernel_stacks", "Kernel stacks", ""},
    {"attach", "Attaching", ""},
    {"system", "Whole system", " -a"},
    {"waits", "Waits", ""},
    {"hardware_events", "Hardware events", " -e cycles"},
    {"uarch", "uarch analysis", " --analysis uarch"},
    {"memory", "Memory analysis", " --analysis memory"},
    {"tracepoints", "Tracepoints", " -e sched:sched_switch"},
};

static struct analysis analysis_of(const Pb__Ability *ability)
{
    for (size_t i = 0; i < COUNT_OF(analyses); i++) {
        if (g_str_equal(analyses[i].name, ability->name))
            return analyses[i];
    }
    return (struct analysis){ability->name, ability->name, ""};
}

static const char *extent_word(Pb__Extent extent)
{
    return extent == PB__EXTENT__EXTENT_FULL   ? "yes"
           : extent == PB__EXTENT__EXTENT_PART ? "partly"
                                               : "no";
}

struct place {
    const char *key, *phrase;
};

static struct place place_of(const Pb__Remedy *remedy)
{
    static const struct place places[] = {
        [PB__PLACE__PLACE_OPTION] = {"client", "here"},
        [PB__PLACE__PLACE_TARGET] = {"target", "on the target"},
        [PB__PLACE__PLACE_CONTAINER] = {"container_host", "on the container's host"},
        [PB__PLACE__PLACE_HOST] = {"hypervisor", "on the hypervisor, then restart the guest"},
    };
    return places[(unsigned)remedy->place < COUNT_OF(places) ? remedy->place
                                                             : PB__PLACE__PLACE_TARGET];
}

static char *spell_remedy(const struct checkup *checkup, const Pb__Ability *ability,
                          const Pb__Remedy *remedy)
{
    if (remedy->place != PB__PLACE__PLACE_OPTION)
        return g_strdup(remedy->command);
    const Pb__Subject *subject = checkup->survey->subject;
    g_autofree char *what = g_str_equal(ability->name, "system") ? g_strdup("")
                            : subject ? g_strdup_printf(" -p %u", subject->pid)
                                      : g_strdup(" -p PID");
    return g_strconcat("sonde record", checkup->target, " ", remedy->command,
                       analysis_of(ability).options, what, NULL);
}

static bool is_in_reach(const Pb__Survey *survey)
{
    for (size_t i = 0; survey->subject && i < survey->n_analyses; i++) {
        if (g_str_equal(survey->analyses[i]->name, "attach"))
            return survey->analyses[i]->extent != PB__EXTENT__EXTENT_NONE;
    }
    return true;
}

bool checkup_passed(const struct checkup *checkup)
{
    return !checkup->proof_failure && is_in_reach(checkup->survey);
}

static void put_abilities(json_object *object, const struct checkup *checkup,
                          Pb__Ability *const *abilities, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const Pb__Ability *ability = abilities[i];
        g_autofree char *key = text_safe(ability->name);
        json_object *entry = put(object, key, json_object_new_object());
        put(entry, "works", new_text(extent_word(ability->extent)));
        put(entry, "reason", new_text(ability->reason));
        json_object *remedies = put(entry, "remedies", json_object_new_array());
        for (size_t k = 0; k < ability->n_remedies; k++) {
            g_autofree char *command = spell_remedy(checkup, ability, ability->remedies[k]);
            json_object *remedy = append_object(remedies);
            put(remedy, "where", new_text(place_of(ability->remedies[k]).key));
            put(remedy, "command", new_text(command));
        }
    }
}

static void put_facts(json_object *root, const Pb__Survey *survey)
{
    put_host(root, survey->host);
    put(root, "distribution", new_bytes(survey->host->distribution));
    put(root, "cpu_model", new_bytes(survey->host->cpu_model));
    put(root, "cpus", json_object_new_uint64(survey->host->cpus));
    put(root, "uid", json_object_new_uint64(survey->host->uid));
    json_object *pmus = put(root, "pmus", json_object_new_array());
    for (size_t i = 0; i < survey->n_pmus; i++)
        json_object_array_add(pmus, new_text(survey->pmus[i]));
    json_object *limits = put(root, "limits", json_object_new_object());
    for (size_t i = 0; i < survey->n_limits; i++) {
        g_autofree char *key = text_safe(survey->limits[i]->name);
        put(limits, key, json_object_new_int64(survey->limits[i]->value));
    }
    json_object *process = put(root, "process", survey->subject ? json_object_new_object() : NULL);
    if (!process)
        return;
    put(process, "pid", json_object_new_uint64(survey->subject->pid));
    put(process, "name", new_bytes(survey->subject->name));
    put(process, "uid", json_object_new_uint64(survey->subject->uid));
    put(process, "threads", json_object_new_uint64(survey->subject->threads));
}

static void put_proof(json_object *object, const struct checkup *checkup)
{
    const struct proof *proof = &checkup->proof;
    put(object, "passed", json_object_new_boolean(!checkup->proof_failure));
    put(object, "reason", new_text(checkup->proof_failure ?: ""));
    put(object, "samples", json_object_new_uint64(proof->samples));
    put(object, "lost_samples", json_object_new_uint64(proof->lost_samples));
    put(object, "expected_share", new_decimal(proof->expected));
    put(object, "measured_share", new_decimal(proof->measured));
    put(object, "tolerance", new_decimal(proof->tolerance));
    put(object, "complete_stacks", new_decimal(proof->complete_stacks));
    put(object, "truncated",
        proof->usual_cut ? new_text(stack_end_wording(proof->usual_cut).key) : NULL);
}

static void print_document(const struct checkup *checkup, FILE *out)
{
    const Pb__Survey *survey = checkup->survey;
    json_object *root = json_object_new_object();
    put(root, "passed", json_object_new_boolean(checkup_passed(checkup)));
    put(root, "version", new_text(SONDE_VERSION));
    put(root, "engine", new_text(checkup->engine));
    put_facts(root, survey);
    put_abilities(put(root, "engines", json_object_new_object()), checkup, survey->engines,
                  survey->n_engines);
    put_abilities(put(root, "analyses", json_object_new_object()), checkup, survey->analyses,
                  survey->n_analyses);
    put_proof(put(root, "proof", json_object_new_object()), checkup);
    json_object *notices = put(root, "notices", json_object_new_array());
    for (size_t i = 0; i < checkup->notice_count; i++)
        json_object_array_add(notices, new_text(checkup->notices[i]));
    print_json(root, out);
    json_object_put(root);
}

static void print_facts(struct page *page, const struct checkup *checkup)
{
    const Pb__Survey *survey = checkup->survey;
    print_host(page, survey->host);
    say_bytes(page, "", survey->host->cpu_model);
    for (size_t i = 0; i < survey->n_pmus; i++)
        SAY(page, "%s%s", i ? ", " : "; PMU: ", survey->pmus[i]);
    end_line(page, "CPU", false);
    SAY(page, "uid %u", survey->host->uid);
    for (size_t i = 0; i < survey->n_limits; i++) {
        const Pb__Limit *limit = survey->limits[i];
        if (limit->value < 0)
            SAY(page, ", %s unlimited", limit->name);
        else
            SAY(page, ", %s %" PRId64, limit->name, limit->value);
    }
    end_line(page, "Limits", false);
    if (survey->subject) {
        SAY(page, "%u", survey->subject->pid);
        say_bytes(page, " (", survey->subject->name);
        SAY(page, "), uid %u, %u thread%s", survey->subject->uid, survey->subject->threads,
            survey->subject->threads == 1 ? "" : "s");
        end_line(page, "Process", false);
    }
    SAY(page, "%s", checkup->engine);
    for (size_t i = 0; i < survey->n_engines; i++) {
        const Pb__Ability *engine = survey->engines[i];
        bool like_next = i + 1 < survey->n_engines &&
                         g_str_equal(engine->reason, survey->engines[i + 1]->reason);
        if (engine->extent == PB__EXTENT__EXTENT_NONE && !like_next)
            SAY(page, "; not %s: %.*s", engine->name, (int)strcspn(engine->reason, ";"),
                engine->reason);
    }
    end_line(page, "Engine", false);
}

static bool has_same_remedy(const Pb__Ability *one, const Pb__Ability *other)
{
    return one->n_remedies == 1 && other->n_remedies == 1 &&
           one->remedies[0]->place != PB__PLACE__PLACE_OPTION &&
           g_str_equal(one->remedies[0]->command, other->remedies[0]->command);
}

/* A command stays on one line, so that it can be copied. */
static void print_analysis(const struct page *page, const struct checkup *checkup, size_t index)
{
    const Pb__Ability *ability = checkup->survey->analyses[index];
    bool full = ability->extent == PB__EXTENT__EXTENT_FULL;
    g_autofree char *title = text_safe(analysis_of(ability).title);
    g_autofree char *reason = text_safe(ability->reason);
    if (ability->n_remedies) /* they take the advice's place */
        reason[strcspn(reason, ";")] = '\0';
    fprintf(page->out, "%-*s%s%-*s%s", TITLE_WIDTH, title,
            terminal_style(&page->terminal, full ? STYLE_STRONG : STYLE_WARNING),
            *reason ? EXTENT_WIDTH : 0, extent_word(ability->extent),
            terminal_style(&page->terminal, STYLE_PLAIN));
    text_wrap(page->out, reason, REASON_COLUMN, page->terminal.width);
    if (index && has_same_remedy(ability, checkup->survey->analyses[index - 1])) {
        fprintf(page->out, "%*s# as above\n", REASON_COLUMN, "");
        return;
    }
    for (size_t i = 0; i < ability->n_remedies; i++) {
        g_autofree char *command = spell_remedy(checkup, ability, ability->remedies[i]);
        g_autofree char *safe = text_safe(command);
        fprintf(page->out, "%*s%s# %s%s%s\n%*s%s\n", REASON_COLUMN, "",
                terminal_style(&page->terminal, STYLE_FAINT), i ? "or " : "",
                place_of(ability->remedies[i]).phrase, terminal_style(&page->terminal, STYLE_PLAIN),
                REASON_COLUMN, "", safe);
    }
}

static void print_verdict(struct page *page, const struct checkup *checkup)
{
    const struct proof *proof = &checkup->proof;
    for (size_t i = 0; i < checkup->notice_count; i++) {
        SAY(page, "%s", checkup->notices[i]);
        end_line(page, "Notice", true);
    }
    SAY(page, "%s%s", checkup->proof_failure ? "failed: " : "passed", checkup->proof_failure ?: "");
    if (proof->samples)
        SAY(page,
            "; a function that takes %.0f%% of a built-in workload measured %.1f%% in %" PRIu64
            " samples, and %.1f%% of the stacks were whole",
            100 * proof->expected, 100 * proof->measured, proof->samples,
            100 * proof->complete_stacks);
    if (checkup->proof_failure && proof->usual_cut)
        SAY(page, " (the rest mostly %s)", stack_end_wording(proof->usual_cut).phrase);
    end_line(page, "Proof", checkup->proof_failure);
    if (!is_in_reach(checkup->survey)) {
        SAY(page, "process %u cannot be profiled this way", checkup->survey->subject->pid);
        end_line(page, "Failed", true);
    }
}

void view_check(const struct checkup *checkup, enum format format, FILE *out)
{
    if (format == FORMAT_JSON) {
        print_document(checkup, out);
        return;
    }
    g_autoptr(GString) line = g_string_new(NULL);
    struct page page = {out, terminal_of(out), .line = line};
    print_facts(&page, checkup);
    fputc('\n', out);
    for (size_t i = 0; i < checkup->survey->n_analyses; i++)
        print_analysis(&page, checkup, i);
    fputc('\n', out);
    print_verdict(&page, checkup);
}
