#include "daemon/devices/limits.h"

#include "daemon/devices/history.h"
#include "proto/job_limits.h"

/* A proof builds one small program; others build more. */
#define OVERHEAD_MARGIN (32 * MIB)
/* For a card whose driver does not count its compute units: as many as a large one has. */
#define ASSUMED_COMPUTE_UNITS 144

static void lower(struct bounded *figure, uint64_t size, enum bound by)
{
    if (size < figure->size)
        *figure = (struct bounded){size, by};
}

uint64_t limits_overhead(const struct device *device, const struct driver_view *view)
{
    /* CUDA's contexts are like those of the vendor's OpenCL driver, which comes first. */
    const struct proof *proof = view_proof(view_is_cuda(view) ? device->views.items : view);
    uint64_t units = 0;

    if (device->unified_memory)
        return 0;
    if (proof && proof->overhead.known)
        return add_capped(proof->overhead.value, OVERHEAD_MARGIN);
    EACH (other, device->views)
        units = max_u64(units, other->seen->compute_units);

    uint64_t estimate =
        add_capped(view->family->overhead, mul_capped(view->family->overhead_per_compute_unit,
                                                      units ? units : ASSUMED_COMPUTE_UNITS));
    return min_u64(estimate, device->size / 4);
}

static const struct figures *figures_for(const struct driver_view *view, struct program program)
{
    if (program.untouched)
        return &view->seen->figures;
    return program.narrow_environment || program.small_program ? &view->narrow : &view->unlocked;
}

static void apply_proof(struct effective *limits, const struct driver_view *view,
                        const struct figures *figures)
{
    const struct proof *proof = view_proof(view);

    if (!proof)
        return;
    /* It was made unlocked, so it raises nothing in an environment where the driver gives less. */
    if (view->family->proof_may_raise && proof->max_alloc_size > limits->max_alloc.size &&
        figures->max_alloc_size >= view->unlocked.max_alloc_size &&
        figures->address_bits == view->unlocked.address_bits)
        limits->max_alloc = (struct bounded){proof->max_alloc_size, BOUND_PROOF};
    if (proof->max_alloc_is_ceiling)
        lower(&limits->max_alloc, proof->max_alloc_size, BOUND_PROOF);
    if (proof->total_is_ceiling) {
        lower(&limits->heap, add_capped(proof->total_size, value_or(proof->overhead, 0)),
              BOUND_PROOF);
        lower(&limits->max_alloc, proof->total_size, BOUND_PROOF);
    }
}

static void keep_within_32_bits(struct effective *limits, uint64_t most)
{
    lower(&limits->heap, most, BOUND_32_BITS);
    lower(&limits->max_alloc, most, BOUND_32_BITS);
}

struct effective limits_of_driver(const struct device *device, const struct driver_view *view,
                                  const struct policy *policy, struct program program)
{
    const struct figures *figures = figures_for(view, program);
    struct effective limits = {
        .heap.size = min_u64(figures->global_mem_size, device->size),
        .max_alloc.size = figures->max_alloc_size,
        .max_svm_alloc = view->seen->svm ? known(figures->max_alloc_size) : UNKNOWN,
        .address_bits = figures->address_bits,
        .overhead = limits_overhead(device, view),
    };

    apply_proof(&limits, view, figures);
    if (policy->narrow || program.small_program || limits.address_bits == 32)
        keep_within_32_bits(&limits, MOST_IN_32_BITS);
    if (program.small_program && view->family->most_in_32_bit_program) {
        keep_within_32_bits(&limits, view->family->most_in_32_bit_program);
        limits.address_bits = 32;
    }
    return limits;
}

struct effective limits_of_view(const struct device *device, const struct driver_view *view,
                                const struct policy *policy, struct program program,
                                maybe_u64 job_limit)
{
    struct effective limits = limits_of_driver(device, view, policy, program);

    lower(&limits.heap, policy->heap_size, BOUND_POLICY);
    lower(&limits.heap, value_or(job_limit, UINT64_MAX), BOUND_JOB);

    uint64_t largest = largest_buffer(limits.heap.size, policy->alloc_share, limits.overhead,
                                      limits.max_alloc.size);
    lower(&limits.max_alloc, largest,
          largest < share_of(limits.heap.size, policy->alloc_share) ? BOUND_OVERHEAD
                                                                    : BOUND_POLICY);
    limits.max_svm_alloc.value = min_u64(limits.max_svm_alloc.value, largest);
    return limits;
}

bool limits_of_device(const struct device *device, const char *platform,
                      const struct policy *policy, struct program program, maybe_u64 job_limit,
                      struct limits *limits)
{
    bool found = false;
    uint64_t largest_proved = UINT64_MAX;

    *limits = (struct limits){
        device->id, UINT64_MAX, UINT64_MAX, UNKNOWN, UINT64_MAX, false, device->host_memory_size};
    if (program.small_program)
        limits->host_memory_size.value = min_u64(limits->host_memory_size.value, MOST_IN_32_BITS);
    EACH (view, device->views) {
        if (platform && !same_text(platform, view->seen->platform))
            continue;

        struct effective own = limits_of_view(device, view, policy, program, job_limit);
        found = true;
        limits->heap_size = min_u64(limits->heap_size, own.heap.size);
        limits->max_alloc_size = min_u64(limits->max_alloc_size, own.max_alloc.size);
        limits->address_bits = min_u64(limits->address_bits, own.address_bits);
        if (own.max_svm_alloc.known)
            limits->max_svm_alloc_size = known(
                min_u64(own.max_svm_alloc.value, value_or(limits->max_svm_alloc_size, UINT64_MAX)));
        /* Proofs are made through OpenCL, so CUDA's lack of one says nothing. */
        if (!view_is_cuda(view))
            largest_proved =
                min_u64(largest_proved, view_proof(view) ? view_proof(view)->max_alloc_size : 0);
    }
    limits->max_svm_alloc_size.value =
        min_u64(limits->max_svm_alloc_size.value, limits->max_alloc_size);
    limits->proved = largest_proved > 0 && largest_proved != UINT64_MAX &&
                     limits->max_alloc_size <= largest_proved;
    return found;
}

uint64_t limits_device_heap(const struct device *device)
{
    struct policy policy = policy_for(device, nullptr);
    struct program program = {.narrow_environment = policy.narrow};
    uint64_t heap_size = 0;
    uint64_t on_the_device = UINT64_MAX;

    EACH (view, device->views) {
        struct bounded heap = limits_of_view(device, view, &policy, program, UNKNOWN).heap;

        heap_size = max_u64(heap_size, heap.size);
        /* Memory that one driver could not hold is not there for the others either. */
        if (heap.by == BOUND_PROOF)
            on_the_device = min_u64(on_the_device, heap.size);
    }
    return min_u64(heap_size, on_the_device);
}
