#include "daemon/symbol/kernel.h"
#include "base/clock.h"
#include "base/index.h"
#include "base/log.h"
#include "daemon/helper/opener-protocol.h"

#define CHECK_INTERVAL_NS NS_PER_SEC
/* Past this many changes, the table is read anew instead. */
#define CHANGES_MAX 4096
#define ANSWERS_MAX 65536

/* What the kernel has said of an address in its own text. */
typedef struct Answer {
    uint64_t address;
    uint32_t name;
} Answer;

/* Code that came or went after the table was read. */
typedef struct Change {
    uint64_t address, size, time_ns;
    char *name; /* NULL if it went */
} Change;

struct KernelSymbols {
    Pool *openers;
    Job *job;
    List waiters;
    uint64_t started_ns, checked_ns, version;
    uint64_t outdated_ns; /* when changes were last missed */
    uint64_t read_ns;
    int error;

    KernelTableHeader header;
    KernelSymbol *table;
    char *names;
    VEC(Change) changes; /* oldest first */

    BpfProgram *bpf;
    VEC(Answer) answers;
    Index answer_index;
    StringTable answered_names;
};

int kernel_symbols_new(Pool *openers, BpfProgram *bpf, KernelSymbols **ret) {
    KernelSymbols *symbols = calloc(1, sizeof(*symbols));

    if (!symbols)
        return -ENOMEM;
    symbols->openers = openers;
    symbols->bpf = bpf;
    symbols->version = 1;
    *ret = symbols;
    return 0;
}

static void drop_changes_before(KernelSymbols *symbols, uint64_t time_ns) {
    size_t n_kept = 0;

    VEC_FOREACH(change, &symbols->changes) {
        if (change->time_ns < time_ns)
            free(change->name);
        else
            symbols->changes.items[n_kept++] = *change;
    }
    symbols->changes.n = n_kept;
}

void kernel_symbols_free(KernelSymbols *symbols) {
    if (!symbols)
        return;
    job_cancel(&symbols->job);
    drop_changes_before(symbols, UINT64_MAX);
    vec_deinit(&symbols->changes);
    vec_deinit(&symbols->answers);
    index_deinit(&symbols->answer_index);
    string_table_deinit(&symbols->answered_names);
    free(symbols->table);
    free(symbols);
}

void kernel_symbols_apply(KernelSymbols *symbols, const Record *record) {
    const KernelSymbolInfo *info = &record->kernel_symbol;

    symbols->version++;
    if (record->type == RECORD_KERNEL_SYMBOL && symbols->changes.n < CHANGES_MAX) {
        Change change = {info->address, info->size, record->time_ns,
                         info->removed ? NULL : strdup(info->name)};
        if (VEC_PUSH(&symbols->changes, change) >= 0)
            return;
        free(change.name);
    }
    drop_changes_before(symbols, UINT64_MAX);
    symbols->outdated_ns = monotonic_ns();
}

static int take_table(KernelSymbols *symbols, Cursor *payload) {
    KernelTableHeader header;

    cursor_read(payload, &header, sizeof(header));
    size_t size = payload->left;
    KernelSymbol *table = malloc(size + 1);
    if (!table)
        return -ENOMEM;
    cursor_read(payload, table, size);

    free(symbols->table);
    symbols->header = header;
    symbols->table = table;
    symbols->names = (char *)(table + header.n_symbols);
    symbols->read_ns = symbols->started_ns;
    symbols->version++;
    drop_changes_before(symbols, symbols->started_ns);
    return 0;
}

static void on_read(void *userdata, Reply *reply) {
    KernelSymbols *symbols = userdata;
    int r = reply->status < 0 || !reply->payload.left ? reply->status : take_table(symbols, &reply->payload);

    if (r < 0 && r != symbols->error)
        log_warning_errno(r, "Cannot read kernel symbols, showing [kernel] instead: %m");
    symbols->error = r;
    symbols->checked_ns = monotonic_ns();
    waiters_wake(&symbols->waiters);
}

static const Answer *find_answer(const KernelSymbols *symbols, uint64_t address) {
    return INDEX_FIND(&symbols->answer_index, &symbols->answers, &address, sizeof(address));
}

static bool is_core(const KernelSymbols *symbols, uint64_t address) {
    return (address >= symbols->header.core_start && address < symbols->header.core_end) ||
           find_answer(symbols, address);
}

/* Also once there is a table, so that a function with several names keeps the same one. */
static bool ask_kernel(KernelSymbols *symbols, uint64_t address) {
    Answer answer = {.address = address};
    uint32_t number;

    if (find_answer(symbols, address))
        return true;
    if (!symbols->bpf || symbols->answers.n >= ANSWERS_MAX || (symbols->table && !is_core(symbols, address)))
        return false;

    const char *name = bpf_program_name_address(symbols->bpf, address);
    return name && string_table_intern(&symbols->answered_names, name, strlen(name), &answer.name) >= 0 &&
           INDEX_INTERN(&symbols->answer_index, &symbols->answers, &answer, sizeof(address), &number) >= 0;
}

static bool is_outdated(const KernelSymbols *symbols) {
    return symbols->outdated_ns > symbols->read_ns;
}

bool kernel_symbols_ready(KernelSymbols *symbols, uint64_t address, uint64_t time_ns, Waiter *waiter) {
    if (ask_kernel(symbols, address) || is_core(symbols, address) || !waiter ||
        (symbols->checked_ns && time_ns < symbols->checked_ns + CHECK_INTERVAL_NS))
        return true;

    if (!symbols->job) {
        _cleanup_(buffer_deinit) Buffer payload = {};
        JobRequest request = {
            .operation = OPENER_KERNEL_SYMBOLS,
            .account = ACCOUNT_DAEMON,
            .payload = &payload,
            .callback = on_read,
            .userdata = symbols,
        };

        buffer_put_u64(&payload, is_outdated(symbols) ? 0 : symbols->header.stamp);
        if (pool_submit(symbols->openers, &request, &symbols->job) < 0)
            return true;
        symbols->started_ns = monotonic_ns();
    }
    waiter_wait(waiter, &symbols->waiters);
    return false;
}

uint64_t kernel_symbols_version(const KernelSymbols *symbols, uint64_t address) {
    return is_core(symbols, address) ? 0 : symbols->version;
}

static int compare_with_symbol(const void *key, const void *element) {
    uint64_t address = *(const uint64_t *)key;
    const KernelSymbol *symbol = element;

    return address < symbol->address ? -1 : address - symbol->address >= symbol->size;
}

KernelName kernel_symbols_find(const KernelSymbols *symbols, uint64_t address, uint64_t time_ns) {
    const Answer *answer = find_answer(symbols, address);

    if (answer)
        return (KernelName){string_table_get(&symbols->answered_names, answer->name), ""};
    if (!is_core(symbols, address)) {
        for (size_t i = symbols->changes.n; i-- > 0;) {
            const Change *change = &symbols->changes.items[i];
            if (change->time_ns <= time_ns && address - change->address < change->size)
                return (KernelName){change->name,
                                    change->name && startswith(change->name, "bpf_") ? "bpf" : ""};
        }
        if (is_outdated(symbols) || symbols->error < 0)
            return (KernelName){NULL, ""};
    }

    const KernelSymbol *symbol = symbols->table ? bsearch(&address, symbols->table, symbols->header.n_symbols,
                                                          sizeof(KernelSymbol), compare_with_symbol)
                                                : NULL;
    if (!symbol)
        return (KernelName){NULL, ""};

    const char *function = symbols->names + symbol->name;
    return (KernelName){function, function + strlen(function) + 1};
}

int kernel_symbols_error(const KernelSymbols *symbols) {
    return symbols->table ? 0 : symbols->error;
}
