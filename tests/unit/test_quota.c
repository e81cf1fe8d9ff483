/* Each limit on a user, at the limit and one past it. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#undef fail /* cmocka's */
#include "daemon/ledger/quota.h"

#define USER 1000
#define DAEMON 999

static const struct {
    const char *name;
    uint64_t most;
} documented[N_RESOURCES] = {
    [RESOURCE_CONNECTIONS] = {"connections", 8192},
    [RESOURCE_WATCHERS] = {"watchers", 1024},
    [RESOURCE_WAITERS] = {"waiters", 1024},
    [RESOURCE_RESERVATIONS] = {"reservations", 20000},
    [RESOURCE_MEMBERSHIPS] = {"memberships", 65536},
    [RESOURCE_PROCESSES] = {"processes", 20000},
    [RESOURCE_JOBS] = {"jobs", 1024},
    [RESOURCE_IN_FLIGHT] = {"unread attachments", 1024},
    [RESOURCE_BUFFERED_BYTES] = {"buffered bytes", 64 * MIB},
};

static void each_limit_is_exact_and_binds_one_user(void **)
{
    struct quota quota = {.own_uid = DAEMON, .descriptors = 524288};
    struct fault fault;

    for (enum resource resource = 0; resource < N_RESOURCES; resource++) {
        assert_true(quota_allows(&quota, USER, resource, documented[resource].most, &fault));
        quota_charge(&quota, USER, resource, documented[resource].most);
        assert_false(quota_allows(&quota, USER, resource, 1, &fault));
        assert_string_equal(fault.subject, documented[resource].name);
        assert_true(quota_allows(&quota, USER + 1, resource, documented[resource].most, &fault));
    }
    for (enum resource resource = 0; resource < N_RESOURCES; resource++)
        quota_refund(&quota, USER, resource, documented[resource].most);
    assert_null(quota.users);
    assert_int_equal(quota.descriptors_used, 0);
}

static uint64_t take_all(struct quota *quota, uint64_t uid)
{
    struct fault fault;
    uint64_t taken = 0;

    for (; quota_allows(quota, uid, RESOURCE_PROCESSES, 1, &fault); taken++)
        quota_charge(quota, uid, RESOURCE_PROCESSES, 1);
    assert_string_equal(fault.subject, "descriptors");
    return taken;
}

static void a_user_gets_half_of_the_spare_descriptors_and_an_admin_the_rest(void **)
{
    static const uint64_t uids[] = {USER, USER + 1, DAEMON};
    static const uint64_t shares[] = {500, 250, 250 + 64};
    struct quota quota = {.own_uid = DAEMON, .descriptors = 1000 + 64};

    for (size_t i = 0; i < COUNT_OF(uids); i++)
        assert_int_equal(take_all(&quota, uids[i]), shares[i]);
    for (size_t i = 0; i < COUNT_OF(uids); i++)
        quota_refund(&quota, uids[i], RESOURCE_PROCESSES, shares[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_limit_is_exact_and_binds_one_user),
        cmocka_unit_test(a_user_gets_half_of_the_spare_descriptors_and_an_admin_the_rest),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
