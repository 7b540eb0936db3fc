/* CSV and JSON: each process's call tree, a call to a row. */
#include "client/export/export.h"
#include "client/export/process_tree.h"
#include "client/view/table.h"

static struct error *export_rows(const struct export_job *job, enum format format)
{
    bool in_seconds = job->selection->in_seconds;
    const struct column columns[] = {
        {"id", NULL, COLUMN_COUNT},
        {"parent", NULL, COLUMN_COUNT},
        {"process", NULL, COLUMN_TEXT},
        {"function", NULL, COLUMN_TEXT},
        {"module", NULL, COLUMN_TEXT},
        {"inlined", NULL, COLUMN_FLAG},
        {in_seconds ? "self_s" : "self", NULL, COLUMN_DECIMAL},
        {in_seconds ? "total_s" : "total", NULL, COLUMN_DECIMAL},
    };
    AUTO(process_tree_deinit) struct process_tree tree;
    process_tree_init(&tree, job->query, job->selection);
    const struct module *modules = job->query->profile->modules.items;
    AUTO_FREE uint32_t *row_of = xcalloc(tree.branches.count, sizeof(*row_of));
    struct table table = table_begin(job->out, format, columns, COUNT_OF(columns));
    for (size_t id = 0; id < tree.branches.count && !ferror(job->out); id++) {
        const struct branch *branch = &tree.branches.items[id];
        if (branch->call == CALL_ROOT)
            continue;
        const struct frame *frame = branch_frame(&tree, branch);
        row_of[id] = (uint32_t)table.row_count + 1;
        table_add(&table,
                  (struct cell[]){
                      {.count = row_of[id]},
                      {.count = row_of[branch->parent]},
                      {.text = branch->process},
                      {.text = frame->function},
                      {.text = frame->module == NO_MODULE ? "" : modules[frame->module].name},
                      {.count = tree.calls.calls.items[branch->call].inlined},
                      {.decimal = branch->self},
                      {.decimal = branch->total},
                  });
    }
    table_end(&table);
    return NULL;
}

struct error *export_csv(const struct export_job *job)
{
    return export_rows(job, FORMAT_CSV);
}

struct error *export_json(const struct export_job *job)
{
    return export_rows(job, FORMAT_JSON);
}
