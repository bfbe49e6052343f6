#include "base/alloc.h"
#include "format/json_schema.h"
#include "sample_files.h"
#include "support.h"

static tg_buf quoted, why;

/* A single quote stands for a double one. */
static const char *with_quotes(const char *text) {
    for (quoted.len = 0; *text; text++) tg_buf_add(&quoted, *text == '\'' ? TG_LIT("\"") : (tg_slice){text, 1});
    return tg_buf_str(&quoted);
}

/* Why the value fails, or why the schema is refused; "" for neither. */
static const char *fault_of(const char *schema_text, const char *value) {
    tg_error err = {0};
    tg_schema *schema = tg_schema_load(sample_file("s", with_quotes(schema_text)), &err);
    why.len = 0;
    tg_buf_add_str(&why, err.message);
    bool valid = schema && tg_schema_check(schema, tg_slice_of(with_quotes(value)), &why);
    assert_int_equal(valid, why.len == 0);
    tg_schema_free(schema);
    return tg_buf_str(&why);
}

TEST(each_keyword_passes_one_value_and_says_why_another_fails) {
    static const char *const rows[][4] = {
        {"{'title':'t','format':'uri','x-a':1}", " 1 ", "{", "not valid JSON"},
        {"{'type':'integer'}", "1.0", "1.5", "not of type integer"},
        {"{'type':['string','null']}", "null", "true", "not of type null or string"},
        {"{'enum':[1,{'a':[2]}]}", "{'a':[2.0]}", "true", "not one of the enum's values"},
        {"{'const':0}", "0.0", "false", "not the const value"},
        {"{'minimum':1.5}", "1.5", "1", "below 1.5"},
        {"{'maximum':2}", "'a long text'", "3", "above 2"},
        {"{'exclusiveMinimum':1}", "2", "1", "not above 1"},
        {"{'exclusiveMaximum':1}", "0", "1", "not below 1"},
        {"{'multipleOf':0.01}", "19.99", "19.995", "not a multiple of 0.01"},
        {"{'minLength':2}", "'ab'", "'\\ud83d\\ude00'", "fewer characters than 2"},
        {"{'maxLength':1}", "'é'", "'ab'", "more characters than 1"},
        {"{'pattern':'\\\\u00e9.$'}", "'xéé'", "'éé\\n'", "does not match the pattern"},
        {"{'minItems':1}", "[1]", "[]", "fewer items than 1"},
        {"{'maxItems':1}", "[1]", "[1,2]", "more items than 1"},
        {"{'uniqueItems':true}", "[1,true]", "[1,2,1.0]", "items 0 and 2 are equal"},
        {"{'items':false,'prefixItems':[{'type':'null'}]}", "[null]", "[null,1]", "/1: not allowed"},
        {"{'minProperties':1,'maxProperties':1}", "{'a':1}", "{}", "fewer members than 1"},
        {"{'required':['é']}", "{'\\u00e9':null}", "{}", "lacks \"é\""},
        {"{'additionalProperties':false,'properties':{'\\u00e9':true}}", "{'é':1}", "{'b':1}", "/b: not allowed"},
        {"{'allOf':[{'minimum':1},{'maximum':2}]}", "1", "3", "above 2"},
        {"{'anyOf':[{'type':'null'},{'items':false}]}", "[]", "[1]", "fits none of anyOf"},
        {"{'oneOf':[{'minimum':1},{'maximum':2}]}", "3", "1", "does not fit exactly one of oneOf"},
        {"{'not':{'type':'null'}}", "1", "null", "fits what \"not\" rules out"},
        {"{'$defs':{'a/b c':{'allOf':[true,{'type':'null'}]}},'$ref':'#/$defs/a~1b%20c/allOf/1'}", "null", "1",
         "not of type null"},
        {"{'$defs':{'a/~':{'type':'null'}},'$ref':'#/$defs/a%2F%7e'}", "null", "1", "not of type null"},
        {"{'type':'object','properties':{'k':{'items':{'$ref':'#'}}}}", "{'k':[{'k':[]}]}", "{'k':[{},{'k':[1]}]}",
         "/k/1/k/0: not of type object"},
        {"{'type':'json_schema','json_schema':{'name':'n','schema':{'type':'array'}}}", "[]", "{}",
         "not of type array"},
    };
    for (size_t i = 0; i < TG_COUNT(rows); i++) {
        assert_string_equal(fault_of(rows[i][0], rows[i][1]), "");
        assert_string_equal(fault_of(rows[i][0], rows[i][2]), rows[i][3]);
    }
}

TEST(a_schema_that_cannot_be_honoured_is_refused_with_its_line) {
    static const char *const rows[][2] = {
        {"{'$defs':{'a':{\n'if':true}}}", "s:2: the keyword \"if\" is not supported"},
        {"{'items':{'$id':'a'}}", "\"$id\" is not supported"},
        {"{\n\n'type':'float'}", "s:3: \"type\" must be one or a list of"},
        {"{'items':[true]}", "\"items\" must be one schema"},
        {"{'required':true}", "must be a list of names"},
        {"{'exclusiveMinimum':true}", "must be a number"},
        {"{'minItems':-1}", "must be a whole number"},
        {"{'anyOf':[]}", "one or more schemas"},
        {"{'pattern':'('}", "must be a regular expression"},
        {"{'$ref':'other.json#/a'}", "must be a place in this file"},
        {"{'$ref':'#/$defs/none'}", "must be a place in this file"},
        {"{'anyOf':[{'not':{'$ref':'#'}}]}", "never reach a value"},
        {"{'type':'null',\n'type':'null'}", "s:2: invalid JSON: duplicate"},
        {"[]", "a schema is a JSON object"},
        {"", "s:1: invalid JSON"},
    };
    for (size_t i = 0; i < TG_COUNT(rows); i++) assert_contains(fault_of(rows[i][0], "1"), rows[i][1]);
}

TEST(a_check_that_would_not_end_fails_and_says_so) {
    assert_contains(fault_of("{'not':{'pattern':'^(a+)+$'}}", "'aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaab'"),
                    "too costly");
    assert_contains(fault_of("{'allOf':[{'items':{'$ref':'#'}},{'items':{'$ref':'#'}}]}",
                             "[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]"),
                    "too costly");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_keyword_passes_one_value_and_says_why_another_fails),
        cmocka_unit_test(a_schema_that_cannot_be_honoured_is_refused_with_its_line),
        cmocka_unit_test(a_check_that_would_not_end_fails_and_says_so),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
