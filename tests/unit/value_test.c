/* Values as JSON and packed, at any depth; and one example parsed from a string. */
#include "check.h"
#include "io/read/reader.h"

static pl_value parse(const char *text, const char *format, pl_arena *arena)
{
    pl_error err = {0};
    pl_value value = {0};
    REQUIRE(pl_parse_text(pl_str_of(text), pl_str_of(format), arena, &value, &err), err);
    return value;
}

static void check_json(pl_value value, const char *expected)
{
    pl_bytes json = {0};
    pl_value_put_json(&json, value);
    CHECK_MESSAGE(!strcmp(json.at, expected), "%.200s is not %.200s", json.at, expected);
    pl_release(&json);
}

static pl_value repack(pl_value value, pl_arena *arena)
{
    pl_error err = {0};
    pl_bytes packed = {0};
    pl_value_pack(&packed, value);
    REQUIRE(pl_value_unpack((pl_str){packed.at, packed.count}, arena, &value, &err), err);
    memset(packed.at, 0, packed.count); /* nothing may be borrowed */
    pl_release(&packed);
    return value;
}

static const char every_kind[] = "{\"a\":[null,true,false,0,300,-1,0.5,0.1,1e+300,9007199254740992],\"\":\"é\\\"\\\\\","
                                 "\"r\":[{\"x\":1,\"y\":[]},{\"y\":{}},{\"x\":2,\"y\":[[3]]}]}";

static void packing_keeps_every_kind(pl_arena *arena)
{
    pl_value value = parse(every_kind, "jsonl", arena);
    check_json(value, every_kind);
    check_json(repack(value, arena), every_kind);
    pl_value tuple = parse("[1]", "jsonl", arena);
    tuple.kind = PL_TUPLE;
    CHECK(repack(tuple, arena).kind == PL_TUPLE);
}

static void depth_is_no_limit(pl_arena *arena)
{
    enum { DEPTH = 300000 };
    char *expected = pl_take_zeroed(arena, char, 2 * DEPTH + 2);
    pl_value value = pl_number(7);
    expected[DEPTH] = '7';
    for (int i = 0; i < DEPTH; i++) {
        pl_value list = pl_list(arena, 1);
        list.items[0] = value;
        value = list;
        expected[i] = '[';
        expected[DEPTH + 1 + i] = ']';
    }
    check_json(repack(value, arena), expected);
}

static void damage_is_refused_or_harmless(pl_arena *arena)
{
    pl_error err = {0};
    pl_bytes packed = {0};
    pl_bytes json = {0};
    pl_value value;
    pl_value_pack(&packed, parse(every_kind, "jsonl", arena));
    for (size_t length = 0; length < packed.count; length++)
        CHECK(!pl_value_unpack((pl_str){packed.at, length}, arena, &value, &err));
    for (size_t i = 0; i < 256 * packed.count; i++) {
        packed.at[i / 256]++; /* 256 times, which restores it */
        pl_arena_reset(arena);
        json.count = 0;
        if (pl_value_unpack((pl_str){packed.at, packed.count}, arena, &value, &err)) {
            pl_value_put_json(&json, value);
            CHECK(pl_utf8_prefix((pl_str){json.at, json.count}) == json.count);
        }
    }
    pl_arena fresh = {0};
    CHECK(!pl_value_unpack(pl_str_of("\xfc\xff\xff\xff\x7f"), &fresh, &value, &err)); /* a list of 2^32 - 1 */
    CHECK(fresh.held < 100000);
    pl_arena_free(&fresh);
    pl_release(&packed);
    pl_release(&json);
}

static void only_utf8_passes(void)
{
    const char *good = "plain text \xc3\xa9\xe2\x82\xac\xf0\x9f\x98\x80\xf4\x8f\xbf\xbf";
    CHECK(pl_utf8_prefix(pl_str_of(good)) == strlen(good));
    const char *bad[] = {"a\x80",     "a\xc0\xaf",         "a\xe0\x80\xaf", "a\xed\xa0\x80",
                         "a\xe2\x82", "a\xf4\x90\x80\x80", "a\xe9 suivant"};
    for (size_t i = 0; i < PL_COUNT(bad); i++)
        CHECK_MESSAGE(pl_utf8_prefix(pl_str_of(bad[i])) == 1, "case %zu", i);
    CHECK(pl_utf8_prefix((pl_str){"abcde\0ghijk", 11}) == 5);
}

static void check_refused(const char *text, const char *format, const char *message, pl_arena *arena)
{
    pl_error err = {0};
    pl_value value;
    CHECK(!pl_parse_text(pl_str_of(text), pl_str_of(format), arena, &value, &err));
    CHECK_CONTAINS(err.text, message);
}

static void strings_hold_one_example(pl_arena *arena)
{
    check_json(parse(" 7 ", "brackets", arena), "{\"label\":null,\"word\":\"7\",\"children\":[]}");
    check_json(parse("", "text", arena), "{\"text\":\"\",\"tokens\":[]}");
    check_json(parse("a,b\r\n1,2", "csv", arena), "{\"a\":\"1\",\"b\":\"2\"}");
    check_refused("(a b) (c d)", "trees", "more than one example", arena);
    check_refused(" ", "trees", "no example", arena);
    check_refused("( a", "brackets", "unbalanced", arena);
    check_refused("folder", "tu", "read from files", arena);
    check_refused("x", "xml", "no format 'xml'", arena);
}

int main(void)
{
    pl_arena arena = {0};
    packing_keeps_every_kind(&arena);
    depth_is_no_limit(&arena);
    damage_is_refused_or_harmless(&arena);
    only_utf8_passes();
    strings_hold_one_example(&arena);
    pl_arena_free(&arena);
    return check_status();
}
