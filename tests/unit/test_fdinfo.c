#include <signal.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "daemon/helpers/drm_client.h"
#include "daemon/helpers/fdinfo.h"
#include "tests/unit/scratch.h"

#define HEADER "pos:\t0\ndrm-client-id:\t42\ndrm-pdev:\t0000:03:00.0\n"

static struct drm_client parse(const char *fdinfo)
{
    struct drm_client client;

    assert_true(drm_client_parse(fdinfo, &client));
    assert_string_equal(client.pci, "0000:03:00.0");
    assert_int_equal(client.id, 42);
    return client;
}

static void the_cards_own_regions_are_told_from_the_others(void **)
{
    struct drm_client xe = parse(HEADER "drm-total-vram0:\t9 MiB\ndrm-resident-vram0:\t2 MiB\n"
                                        "drm-shared-vram0:\t512\ndrm-resident-gtt:\t7 MiB\n"
                                        "drm-resident-vram1: \t 1024 KiB\n");
    struct drm_client i915 =
        parse(HEADER "drm-resident-system0:\t5 MiB\ndrm-resident-local0:\t4096\n"
                     "drm-resident-stolen-local0:\t1 MiB\n");

    assert_known(xe.on_card.resident, 3 * MIB);
    assert_int_equal(xe.on_card.shared, 512);
    assert_known(i915.on_card.resident, 4096);
    assert_known(xe.anywhere.resident, 10 * MIB);
    assert_known(i915.anywhere.resident, 6 * MIB + 4096);
}

static void amdgpus_two_names_are_not_added(void **)
{
    assert_known(parse(HEADER "drm-memory-vram:\t8 KiB\n").on_card.resident, 8 * KIB);
    assert_known(
        parse(HEADER "drm-memory-vram:\t8 KiB\ndrm-resident-vram:\t8 KiB\n").on_card.resident,
        8 * KIB);
}

static void what_is_not_told_is_unknown(void **)
{
    struct drm_client client;

    assert_false(parse(HEADER "drm-engine-render:\t5 ns\n").on_card.resident.known);
    assert_false(parse(HEADER "drm-resident-vram:\t-5\n").on_card.resident.known);
    assert_false(parse(HEADER "drm-resident-vram").on_card.resident.known);
    assert_false(drm_client_parse("pos:\t0\nflags:\t02\n", &client));
    assert_false(drm_client_parse("drm-client-id:\t1\n", &client));
}

static void a_program_that_draws_is_not_computing(void **)
{
    assert_true(parse(HEADER "drm-engine-gfx:\t0 ns\ndrm-engine-compute:\t9 ns\n").computing);
    assert_true(parse(HEADER "drm-cycles-ccs:\t9\n").computing);
    assert_false(parse(HEADER "drm-engine-gfx:\t1 ns\ndrm-engine-compute:\t9 ns\n").computing);
    assert_false(parse(HEADER "drm-engine-capacity-compute:\t4\n").computing);
}

static void an_unreadable_process_makes_a_scan_partial(void **)
{
    struct fdinfo_scanner scanner = {.key = DRM_CLIENT_KEY};

    put("proc/100/fdinfo/3", HEADER);
    put("proc/20/fdinfo/0", "pos:\t0\n");
    put("proc/20/fdinfo/7", HEADER);
    put("proc/30/stat", "a process that is leaving");

    struct fdinfo_scan scan = fdinfo_scan(&scanner, ".", &arena);
    assert_false(scan.partial);
    assert_int_equal(scan.descriptors.count, 2);
    assert_int_equal(scan.descriptors.items[0].pid, 20);

    put("proc/40/fdinfo", "no directory, even for root");
    assert_true(fdinfo_scan(&scanner, ".", &arena).partial);
    assert_true(fdinfo_scan(&scanner, "nowhere", &arena).partial);
    fdinfo_scanner_clear(&scanner);
}

/* The sum of a real process's eventfd counters, which stand in for DRM clients. */
static uint64_t scan_counters(struct fdinfo_scanner *scanner, pid_t pid)
{
    struct fdinfo_scan scan = fdinfo_scan(scanner, "", &arena);
    uint64_t sum = 0;

    EACH (descriptor, scan.descriptors)
        if (descriptor->pid == (uint64_t)pid)
            sum += strtoull(strchr(strstr(descriptor->fdinfo, scanner->key), ':') + 1, nullptr, 16);
    return sum;
}

static void wait_for_stop(pid_t child)
{
    assert_int_equal(waitpid(child, nullptr, WUNTRACED), child);
}

static void a_process_is_followed_whether_it_runs_or_not(void **)
{
    struct fdinfo_scanner scanner = {.key = "eventfd-count"};
    int shared = eventfd(1, 0);
    pid_t child = fork();

    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        raise(SIGSTOP);
        eventfd(100, 0);
        raise(SIGSTOP);
        _exit(0);
    }
    wait_for_stop(child);
    assert_int_equal(scan_counters(&scanner, child), 1);
    eventfd_write(shared, 10);
    assert_int_equal(scan_counters(&scanner, child), 11);
    kill(child, SIGCONT);
    wait_for_stop(child);
    assert_int_equal(scan_counters(&scanner, child), 111);
    kill(child, SIGKILL);
    wait_for_stop(child);
    assert_int_equal(scan_counters(&scanner, child), 0);
    fdinfo_scanner_clear(&scanner);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_cards_own_regions_are_told_from_the_others),
        cmocka_unit_test(amdgpus_two_names_are_not_added),
        cmocka_unit_test(what_is_not_told_is_unknown),
        cmocka_unit_test(a_program_that_draws_is_not_computing),
        scratch_test(an_unreadable_process_makes_a_scan_partial),
        scratch_test(a_process_is_followed_whether_it_runs_or_not),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
