#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include "client/ctl/cluster/slurm/allocation.h"
#include "client/ctl/cluster/slurm/hostlist.h"

#include <cmocka.h>

static bool write_name(const char *name, void *out)
{
    return fprintf(out, "%s ", name) > 0;
}

static bool pass_over(const char *name, void *context)
{
    (void)name, (void)context;
    return true;
}

static void assert_expands(const char *list, const char *expected)
{
    char names[256] = "";
    FILE *out = fmemopen(names, sizeof(names), "w");

    assert_true(hostlist_each(list, write_name, out));
    fclose(out);
    assert_string_equal(names, expected);
}

static void lists_expand_in_order(void **)
{
    assert_expands("", "");
    assert_expands("n[9-11,3],login", "n9 n10 n11 n3 login ");
    assert_expands("gpu[008-010]", "gpu008 gpu009 gpu010 ");
    assert_expands("r[1-2]n[0-1]x", "r1n0x r1n1x r2n0x r2n1x ");
}

static void a_list_contains_its_names_however_vast(void **)
{
    static const char list[] = "login,n[01-20,150],r[9-11]x[0-1],c[1-2][0-999999999]-ib,bad[1";
    static const char *const in[] = {"login", "n07", "n150", "r9x0", "r11x1", "c2999999999-ib"};
    static const char *const out[] = {"",     "log",   "logins", "n7",    "n007",  "n21", "n",
                                      "r9x2", "r09x0", "r9x",    "c1-ib", "c3-ib", "bad1"};

    for (size_t i = 0; i < COUNT_OF(in); i++)
        assert_true(hostlist_contains(list, in[i]));
    for (size_t i = 0; i < COUNT_OF(out); i++)
        assert_false(hostlist_contains(list, out[i]));
}

static void malformed_and_vast_lists_fail(void **)
{
    static const char *const lists[] = {"n[1",
                                        "n[]",
                                        "n[2-1]",
                                        "n[a]",
                                        "n[1x]",
                                        "n[1,]",
                                        "n[0-99999999999999999999]",
                                        "n[0-9999][0-9999][0-9999]"};

    for (size_t i = 0; i < COUNT_OF(lists); i++)
        assert_false(hostlist_each(lists[i], pass_over, nullptr));
}

static struct fault fault;

/* The allocation of node n2, which the second line is about. */
static bool parse(const char *name, const char *resources, struct slurm_allocation *allocation)
{
    char report[512];

    snprintf(report, sizeof(report),
             "JobId=7 JobName=%s\n   NumNodes=3 NumCPUs=3\n   JOB_GRES=x\n"
             "     Nodes=n1 CPU_IDs=0 Mem=0 GRES=shard:99(IDX:0)\n"
             "     Nodes=n[2-3] CPU_IDs=0-1 Mem=0 GRES=%s\n   MinCPUsNode=1\n",
             name, resources);
    return allocation_parse(report, "n2", allocation, &fault);
}

static void each_form_of_allocation_is_read(void **)
{
    static const struct {
        const char *resources;
        struct slurm_allocation expected;
    } cases[] = {
        {"shard:6(IDX:1)", {false, 6}},
        {"nic(CNT:2),shard:a100:12(IDX:0)", {false, 12}},
        {"shard:6(0/78,6/78)", {false, 6}},
        {"shard:8(4/78,0/78,4/78)", {false, 4}},
        {"gpu:h100:3(IDX:0,2-3)", {true, 0}},
        {"mps:50(IDX:0),gpu_hours(CNT:3)", {false, 0}},
        {"", {false, 0}},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct slurm_allocation allocation;

        assert_true(parse("job", cases[i].resources, &allocation));
        assert_int_equal(allocation.whole_gpus, cases[i].expected.whole_gpus);
        assert_int_equal(allocation.shards_on_each, cases[i].expected.shards_on_each);
    }
}

static void what_cannot_be_trusted_or_granted_is_refused(void **)
{
    struct slurm_allocation allocation;
    char pending[] = "JobId=7 JobName=job\n";

    assert_false(parse("job", "shard:6(2/78,4/78)", &allocation));
    assert_non_null(strstr(fault.message, "unevenly"));
    assert_false(
        parse("x\n Nodes=n2 CPU_IDs=0 GRES=shard:70(IDX:0)", "shard:1(IDX:0)", &allocation));
    assert_non_null(strstr(fault.message, "line break"));
    assert_false(allocation_parse(pending, "n2", &allocation, &fault));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lists_expand_in_order),
        cmocka_unit_test(a_list_contains_its_names_however_vast),
        cmocka_unit_test(malformed_and_vast_lists_fail),
        cmocka_unit_test(each_form_of_allocation_is_read),
        cmocka_unit_test(what_cannot_be_trusted_or_granted_is_refused),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
