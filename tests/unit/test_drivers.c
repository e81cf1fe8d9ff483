#include "daemon/host/drivers.h"
#include "tests/unit/scratch.h"

static struct installed_drivers find(const char *chosen, const char *listed)
{
    setenv("OPENCL_VENDOR_PATH", "vendors", true);
    setenv("OCL_ICD_VENDORS", chosen, true);
    setenv("OCL_ICD_FILENAMES", listed, true);
    return drivers_find(&arena);
}

static const char *libraries(struct installed_drivers found)
{
    const char *names = "";

    EACH (driver, found.drivers)
        names = arena_printf(&arena, "%s%s%s", names, names[0] ? " " : "", driver->library);
    return names;
}

static void each_library_comes_once_in_name_order(void **)
{
    put("lib/c.so.1", "");
    assert_int_equal(symlink("c.so.1", "lib/c.so"), 0);
    put("vendors/b.icd", " libb.so \r\nignored\n");
    put("vendors/a.icd", "liba.so");
    put("vendors/again.icd", "liba.so\n");
    put("vendors/c.icd", "lib/c.so\n");
    put("vendors/c2.icd", "lib/c.so.1\n");
    put("vendors/d.icd.dpkg-old", "libd.so\n");

    struct installed_drivers found = find("", "libb.so::libe.so");
    assert_string_equal(libraries(found), "liba.so libb.so lib/c.so libe.so");
    assert_string_equal(found.drivers.items[0].source, "vendors/a.icd");
    assert_int_equal(found.problems.count, 0);
    assert_false(found.chosen);
}

static void the_variable_names_a_folder_a_file_or_a_library(void **)
{
    put("vendors/a.icd", "liba.so\n");
    put("other/b.icd", "libb.so\n");
    put("c.icd", "libc.so\n");
    assert_string_equal(libraries(find("other", "libe.so")), "libb.so");
    assert_string_equal(libraries(find("other/b.icd", "")), "libb.so");
    assert_string_equal(libraries(find("a.icd", "")), "liba.so");
    assert_string_equal(libraries(find("c.icd", "")), "libc.so");
    assert_string_equal(libraries(find("libd.so", "")), "libd.so");
    assert_true(find("other", "").chosen);
}

static void a_bad_file_is_a_problem_and_hides_no_other(void **)
{
    assert_int_equal(mkdir("vendors", 0755), 0);
    assert_int_equal(symlink("nowhere", "vendors/a.icd"), 0);
    put("vendors/b\x1b.icd", "\n");
    put("vendors/c.icd", "\177ELF\2\1");
    put("vendors/d.icd", "libd.so\n");

    struct installed_drivers found = find("", "");
    assert_string_equal(libraries(found), "libd.so");
    assert_int_equal(found.problems.count, 3);
    assert_string_equal(found.problems.items[0].message,
                        "cannot be read: No such file or directory");
    assert_string_equal(found.problems.items[1].source, "vendors/b?.icd");
}

static void no_driver_at_all_is_said(void **)
{
    struct installed_drivers found = find("", "");

    assert_int_equal(found.problems.count, 1);
    assert_non_null(strstr(found.problems.items[0].message, "no OpenCL driver is installed"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(each_library_comes_once_in_name_order),
        scratch_test(the_variable_names_a_folder_a_file_or_a_library),
        scratch_test(a_bad_file_is_a_problem_and_hides_no_other),
        scratch_test(no_driver_at_all_is_said),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
