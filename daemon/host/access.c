#include "daemon/host/access.h"

#include <endian.h>
#include <errno.h>
#include <linux/limits.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "daemon/base/memory.h"

/* The kernel's form of an ACL, as long as an attribute can be. */
struct stored_acl {
    struct posix_acl_xattr_header header;
    struct posix_acl_xattr_entry entries[XATTR_SIZE_MAX / sizeof(struct posix_acl_xattr_entry)];
};

struct applicant {
    uint64_t uid;
    int_list groups;
    unsigned wanted; /* ACL_READ and ACL_WRITE, which are also the bits of a mode */
};

/* How a file's named users and its groups apply to an applicant. */
struct access_rights {
    bool named, named_admits;
    bool member, member_admits;
};

static bool grants(unsigned permissions, const struct applicant *applicant)
{
    return (permissions & applicant->wanted) == applicant->wanted;
}

static void weigh_group(struct access_rights *rights, const struct applicant *applicant,
                        uint64_t gid, unsigned permissions)
{
    EACH (group, applicant->groups)
        if (*group == gid) {
            rights->member = true;
            rights->member_admits |= grants(permissions, applicant);
        }
}

static struct access_rights read_rights(const char *path, const struct stat *file,
                                        const struct applicant *applicant)
{
    struct access_rights rights = {};
    struct stored_acl *acl = must(malloc(sizeof(*acl)));
    ssize_t size = getxattr(path, "system.posix_acl_access", acl, sizeof(*acl));
    size_t count = size > 0 ? ((size_t)size - sizeof(acl->header)) / sizeof(acl->entries[0]) : 0;

    if (count == 0)
        weigh_group(&rights, applicant, file->st_gid, file->st_mode >> 3);
    for (size_t i = 0; i < count; i++) {
        unsigned tag = le16toh(acl->entries[i].e_tag);
        unsigned permissions = le16toh(acl->entries[i].e_perm);
        uint64_t id = le32toh(acl->entries[i].e_id);

        if (tag == ACL_USER && id == applicant->uid) {
            rights.named = true;
            rights.named_admits = grants(permissions, applicant);
        } else if (tag == ACL_GROUP || tag == ACL_GROUP_OBJ) {
            weigh_group(&rights, applicant, tag == ACL_GROUP ? id : file->st_gid, permissions);
        }
    }
    free(acl);
    return rights;
}

/* The algorithm of acl(5). Where there is an ACL, the mode's group bits are its mask. */
bool node_admits(const char *path, uint64_t uid, int_list groups)
{
    struct stat file;

    if (uid == 0)
        return true;
    if (stat(path, &file) < 0)
        return errno == ENOENT;

    /* Nobody may write to the nodes of MIG instances, and nobody needs to. */
    struct applicant applicant = {uid, groups, ACL_READ | (file.st_mode & S_IWUSR ? ACL_WRITE : 0)};
    if (uid == file.st_uid)
        return grants(file.st_mode >> 6, &applicant);

    struct access_rights rights = read_rights(path, &file, &applicant);
    if (!rights.named && !rights.member)
        return grants(file.st_mode, &applicant);
    return grants(file.st_mode >> 3, &applicant) &&
           (rights.named ? rights.named_admits : rights.member_admits);
}

bool nodes_admit(string_list paths, uint64_t uid, int_list groups)
{
    EACH (path, paths)
        if (!node_admits(*path, uid, groups))
            return false;
    return true;
}
