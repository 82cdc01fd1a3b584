/* Applies the bundled rules, and then the folder's own, to its settings. A setting that no rule knows is an error. */
#include "model/exchange/files.h"
#include "model/pretrained/folder.h"

#include <fnmatch.h>

#define OWN_RULES "pleat.json"

enum { RULES_FORMAT = 1, DEEPEST = 16, SETTINGS_NAMED = 8 };

typedef struct {
    pl_pretrained *folder;
    pl_value bundled; /* sections by name */
    bool in_architecture;
    int depth;
    pl_error *err;
} applier;

static bool malformed(const applier *a, const char *key, const char *wanted)
{
    return pl_fail(a->err, "%s: in " OWN_RULES ", '%s' must be %s", a->folder->path, key, wanted);
}

/* One string stands for a list of it. Returns their number, or -1 unless they are all strings. */
static int64_t strings_of(const pl_value *value, const pl_value **first)
{
    *first = value->kind == PL_LIST ? value->items : value;
    uint32_t count = value->kind == PL_LIST ? value->length : 1;
    for (uint32_t i = 0; i < count; i++)
        if ((*first)[i].kind != PL_STRING)
            return -1;
    return count;
}

static const char *json_of(pl_pretrained *folder, pl_value value)
{
    pl_bytes text = {0};
    pl_value_put_json(&text, value);
    const char *copy = pl_str_copy(&folder->storage, (pl_str){text.at, text.count}).at;
    pl_release(&text);
    return copy;
}

static void set_constant(pl_pretrained *folder, pl_folder_constant constant)
{
    pl_each(old, &folder->constants) {
        if (!strcmp(old->name, constant.name)) {
            *old = constant;
            return;
        }
    }
    pl_push(&folder->constants, constant);
}

static bool set_tensors(applier *a, const char *param, const pl_value *names)
{
    pl_tensor_rule rule = {.param = param};
    int64_t count = strings_of(names, &rule.names);
    if (count < 1)
        return malformed(a, param, "a tensor's name, or a list of them");
    rule.count = (uint32_t)count;
    pl_each(old, &a->folder->tensors) {
        if (!strcmp(old->param, param)) {
            *old = rule;
            return true;
        }
    }
    pl_push(&a->folder->tensors, rule);
    return true;
}

static int32_t read_file(applier *a, const char *name)
{
    size_t known = a->folder->files.count;
    int32_t file = pl_folder_read(a->folder, name, a->err);
    if (file >= (int32_t)known)
        a->folder->files.at[file].of_head = a->in_architecture;
    return file;
}

static bool matches(const pl_folder_setting *setting, int32_t file, const char *pattern)
{
    return setting->file == file && !fnmatch(pattern, setting->key, FNM_EXTMATCH);
}

static bool ignore(applier *a, const char *name, const pl_value *list)
{
    const pl_value *patterns;
    int64_t count = strings_of(list, &patterns);
    int32_t file = read_file(a, name);
    pl_each(setting, &a->folder->settings)
        for (int64_t i = 0; i < count; i++)
            setting->supported |= matches(setting, file, patterns[i].text);
    return file >= 0 && (count >= 0 || malformed(a, name, "a list of patterns"));
}

/* NOLINTBEGIN(misc-no-recursion): the depth is bounded by DEEPEST. */
static bool apply_section(applier *a, const char *name, const pl_value *section);

static bool take_case(applier *a, size_t number, const pl_value *cases)
{
    pl_pretrained *folder = a->folder;
    pl_folder_setting *setting = &folder->settings.at[number];
    const char *text = setting->value->kind == PL_STRING ? setting->value->text : json_of(folder, *setting->value);
    for (uint32_t i = 0; i < cases->length; i++) {
        if (fnmatch(cases->record->keys[i].at, text, FNM_EXTMATCH))
            continue;
        bool outer = a->in_architecture;
        setting->supported = true;
        if (setting == pl_folder_architecture(folder)) {
            folder->architectures = cases;
            a->in_architecture = true;
        }
        bool ok = apply_section(a, cases->record->keys[i].at, &cases->record->fields[i]);
        a->in_architecture = outer;
        return ok;
    }
    return true;
}

/* A rule is a constant's name, a list of the values that are supported, or an object with a section for each. */
static bool take_setting(applier *a, size_t number, const pl_value *rule)
{
    pl_pretrained *folder = a->folder;
    pl_folder_setting *setting = &folder->settings.at[number];
    if (rule->kind == PL_STRING) {
        pl_value value = *setting->value;
        if (value.kind == PL_STRING && value.unquoted) /* "no limit" is written as a number of 31 digits */
            value = pl_number(pl_parse_number(value.text));
        set_constant(folder, (pl_folder_constant){rule->text, value, (int32_t)number, a->in_architecture});
        setting->supported = true;
        return true;
    }
    setting->choices = setting->choices ? setting->choices : rule;
    if (rule->kind == PL_RECORD)
        return take_case(a, number, rule);
    if (rule->kind != PL_LIST)
        return malformed(a, setting->key, "a constant's name, a list of values or an object of cases");
    for (uint32_t i = 0; i < rule->length; i++)
        setting->supported |= !strcmp(json_of(folder, rule->items[i]), json_of(folder, *setting->value));
    return true;
}

static bool take_settings(applier *a, const char *name, const pl_value *rules)
{
    if (rules->kind != PL_RECORD)
        return malformed(a, name, "an object");
    int32_t file = read_file(a, name);
    if (!strcmp(name, PL_CONFIG))
        pl_push(&a->folder->config_rules, rules);
    for (uint32_t i = 0; file >= 0 && i < rules->length; i++)
        for (size_t number = 0; number < a->folder->settings.count; number++)
            if (matches(&a->folder->settings.at[number], file, rules->record->keys[i].at) &&
                !take_setting(a, number, &rules->record->fields[i]))
                return false;
    return file >= 0;
}

static bool take_member(applier *a, const char *kind, const char *name, const pl_value *value)
{
    if (!strcmp(kind, "constants")) {
        set_constant(a->folder, (pl_folder_constant){name, *value, -1, a->in_architecture});
        return true;
    }
    return !strcmp(kind, "tensors")  ? set_tensors(a, name, value)
           : !strcmp(kind, "ignore") ? ignore(a, name, value)
                                     : take_settings(a, name, value);
}

static bool take_name(applier *a, const char *kind, const char *name)
{
    pl_pretrained *folder = a->folder;
    if (!strcmp(kind, "use"))
        return apply_section(a, name, pl_json_member(&a->bundled, name, PL_RECORD));
    if (!strcmp(kind, "optional"))
        pl_push(&folder->optional, name);
    else
        folder->model = strchr(name, '.') ? pl_path_in(&folder->storage, folder->path, name) : name;
    return true;
}

static bool is_one_of(const char *key, const char *pattern)
{
    return !fnmatch(pattern, key, FNM_EXTMATCH);
}

static bool take_entry(applier *a, const char *key, const pl_value *value)
{
    if (!strcmp(key, "model") && value->kind == PL_NULL) {
        a->folder->model = NULL;
    } else if (is_one_of(key, "@(model|use|optional)")) {
        const pl_value *names;
        int64_t count = strings_of(value, &names);
        for (int64_t i = 0; i < count; i++)
            if (!take_name(a, key, names[i].text))
                return false;
        return count >= 0 || malformed(a, key, "a string, or a list of them");
    } else if (is_one_of(key, "@(constants|tensors|ignore|settings|aliases)")) {
        if (value->kind != PL_RECORD)
            return malformed(a, key, "an object");
        if (!strcmp(key, "aliases"))
            a->folder->aliases = value;
        for (uint32_t i = 0; value != a->folder->aliases && i < value->length; i++)
            if (!take_member(a, key, value->record->keys[i].at, &value->record->fields[i]))
                return false;
    } else if (!is_one_of(key, "@(about|pleat_format)")) {
        return malformed(a, key, "one of use, model, constants, settings, ignore, tensors, optional and aliases");
    }
    return true;
}

static bool apply_section(applier *a, const char *name, const pl_value *section)
{
    if (!section || section->kind != PL_RECORD || a->depth == DEEPEST)
        return malformed(a, name, "a section");
    bool ok = true;
    a->depth++;
    for (uint32_t i = 0; ok && i < section->length; i++)
        ok = take_entry(a, section->record->keys[i].at, &section->record->fields[i]);
    a->depth--;
    return ok;
}
/* NOLINTEND(misc-no-recursion) */

static bool apply_own_rules(applier *a)
{
    pl_value all = pl_string(pl_str_of("*"));
    if (!ignore(a, OWN_RULES, &all))
        return false;
    const pl_value *rules = pl_folder_json(a->folder, OWN_RULES);
    const pl_value *format = pl_json_member(rules, "pleat_format", PL_NUMBER);
    if (rules && (!format || format->number != RULES_FORMAT))
        return malformed(a, "pleat_format", "1");
    return !rules || apply_section(a, "the whole", rules);
}

static void put_unsupported(pl_bytes *out, pl_pretrained *folder, const pl_folder_setting *setting)
{
    const pl_value *choices = setting->choices;
    pl_printf(out, "\n    %s: %s is %.100s", folder->files.at[setting->file].name, setting->key,
              json_of(folder, *setting->value));
    for (uint32_t i = 0; choices && i < choices->length; i++)
        pl_printf(out, "%s%s", i ? " or " : ", not ",
                  choices->kind == PL_LIST ? json_of(folder, choices->items[i]) : choices->record->keys[i].at);
}

/* A value that was refused comes alone, as the settings that depend on it would only hide it. */
static bool check_supported(pl_pretrained *folder, pl_error *err)
{
    bool refused = false;
    pl_each(setting, &folder->settings)
        refused |= !setting->supported && setting->choices;
    pl_bytes list = {0};
    int count = 0;
    pl_each(setting, &folder->settings)
        if (!setting->supported && (setting->choices || !refused) && count++ < SETTINGS_NAMED)
            put_unsupported(&list, folder, setting);
    if (count > SETTINGS_NAMED)
        pl_printf(&list, "\n    and %d more", count - SETTINGS_NAMED);
    if (count)
        pl_error_set(err, "%s has what is not supported (pleat-pretrained(7) shows how to add it):%s", folder->path,
                     list.at);
    pl_release(&list);
    return !count;
}

bool pl_folder_apply_rules(pl_pretrained *folder, pl_error *err)
{
    applier a = {.folder = folder, .err = err};
    return pl_json_parse_in("encoders.json", 1, pl_str_of(pl_bundled_rules), &folder->storage, &a.bundled, err) &&
           take_name(&a, "use", "start") && apply_own_rules(&a) && check_supported(folder, err);
}
