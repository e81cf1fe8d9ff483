#include <endian.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/xattr.h>

#include "daemon/host/access.h"
#include "tests/unit/scratch.h"

#define NODE "renderD128"
#define STRANGER 61001
#define GUEST 61002
#define GUESTS 61003
#define READ_WRITE (ACL_READ | ACL_WRITE)
#define ENTRY(tag, permissions, id) \
    ((struct posix_acl_xattr_entry){htole16(tag), htole16(permissions), htole32(id)})

static bool admits(uint64_t uid, uint64_t group)
{
    return node_admits(NODE, uid, (int_list){(uint64_t[]){STRANGER, group}, 2});
}

static void make_node(mode_t mode)
{
    unlink(NODE);
    put(NODE, "");
    assert_int_equal(chmod(NODE, mode), 0);
}

/* As logind makes for the user at the seat, and an admin for a group. */
static void set_acl(unsigned guest, unsigned mask, unsigned other)
{
    struct {
        struct posix_acl_xattr_header header;
        struct posix_acl_xattr_entry entries[6];
    } acl = {{htole32(POSIX_ACL_XATTR_VERSION)},
             {ENTRY(ACL_USER_OBJ, READ_WRITE, 0), ENTRY(ACL_USER, guest, GUEST),
              ENTRY(ACL_GROUP_OBJ, 0, 0), ENTRY(ACL_GROUP, READ_WRITE, GUESTS),
              ENTRY(ACL_MASK, mask, 0), ENTRY(ACL_OTHER, other, 0)}};

    if (setxattr(NODE, "system.posix_acl_access", &acl, sizeof(acl), 0) < 0) {
        print_message("/tmp does not take ACLs\n");
        skip();
    }
}

static void a_missing_node_admits_everyone(void **)
{
    assert_true(admits(STRANGER, STRANGER));
}

static void the_mode_decides_without_an_acl(void **)
{
    make_node(0664);
    assert_true(admits(0, STRANGER));
    assert_true(admits(geteuid(), STRANGER));
    assert_true(admits(STRANGER, getegid()));
    assert_false(admits(STRANGER, STRANGER));
    make_node(0606);
    assert_false(admits(STRANGER, getegid()));
    assert_true(admits(STRANGER, STRANGER));
    make_node(0444);
    assert_true(admits(STRANGER, STRANGER));
}

static void an_acl_admits_named_users_and_groups(void **)
{
    make_node(0600);
    set_acl(READ_WRITE, READ_WRITE, 0);
    assert_true(admits(GUEST, STRANGER));
    assert_true(admits(STRANGER, GUESTS));
    assert_false(admits(STRANGER, STRANGER));
    /* The mode now shows rw for the group, but that is the mask. */
    assert_false(admits(STRANGER, getegid()));
}

static void the_mask_and_a_named_user_outrank_the_rest(void **)
{
    make_node(0600);
    set_acl(READ_WRITE, ACL_READ, READ_WRITE);
    assert_false(admits(GUEST, STRANGER));
    assert_false(admits(STRANGER, GUESTS));
    assert_true(admits(STRANGER, STRANGER));
    set_acl(0, READ_WRITE, READ_WRITE);
    assert_false(admits(GUEST, GUESTS));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_missing_node_admits_everyone),
        scratch_test(the_mode_decides_without_an_acl),
        scratch_test(an_acl_admits_named_users_and_groups),
        scratch_test(the_mask_and_a_named_user_outrank_the_rest),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
