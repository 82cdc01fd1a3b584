#include "base/embed.h"
#include "model/pretrained/folder.h"

PL_EMBED(pl_text_of_rules, "data/encoders.json")

const char *const pl_bundled_rules = pl_text_of_rules;
