#include "proto/records.h"

#define THIS struct driver
CODEC_TYPE(driver_type, FIELD(platform), FIELD(global_mem_size), FIELD(max_alloc_size),
           FIELD(address_bits), FIELD(family), FIELD(version), FIELD(library), FIELD(key),
           FIELD(ordinal));
#undef THIS

#define THIS struct device_info
CODEC_TYPE(device_info_type, FIELD(id), FIELD(name), FIELD(type), OPTIONAL(uuid), OPTIONAL(pci),
           FIELD(unified_memory), OPTIONAL(physical_size), RECORDS(drivers, driver_type),
           FIELD(vendor), FIELD(size), FIELD(partition), FIELD(nodes));
#undef THIS

#define THIS struct alias
CODEC_TYPE(alias_type, FIELD(name), FIELD(device));
#undef THIS

#define THIS struct problem
CODEC_TYPE(problem_type, FIELD(source), FIELD(message));
#undef THIS

#define THIS struct limits
CODEC_TYPE(limits_type, FIELD(device), FIELD(heap_size), FIELD(max_alloc_size),
           OPTIONAL(max_svm_alloc_size), FIELD(address_bits), FIELD(proved),
           OPTIONAL(host_memory_size));
#undef THIS

#define THIS struct capacity
CODEC_TYPE(capacity_type, FIELD(device), FIELD(heap_size), FIELD(reserved), OPTIONAL(other_use),
           OPTIONAL(available), OPTIONAL(machine_available), FIELD(source), OPTIONAL(age_ms));
#undef THIS

#define THIS struct grant_info
CODEC_TYPE(grant_info_type, FIELD(device), FIELD(size), OPTIONAL(used));
#undef THIS

#define THIS struct reservation_info
CODEC_TYPE(reservation_info_type, FIELD(id), OPTIONAL(name), FIELD(uid),
           RECORDS(grants, grant_info_type), OPTIONAL(parent), FIELD(elastic),
           OPTIONAL(expires_in_ms), FIELD(pids), FIELD(enforced));
#undef THIS

#define THIS struct fit
CODEC_TYPE(fit_type, FIELD(device), FIELD(verdict), FIELD(passes), FIELD(pieces), FIELD(piece_size),
           FIELD(alignment), FIELD(fits_host_memory));
#undef THIS

#define THIS struct figures
CODEC_TYPE(figures_type, FIELD(global_mem_size), FIELD(max_alloc_size), FIELD(address_bits));
#undef THIS

#define THIS struct proof
CODEC_TYPE(proof_type, FIELD(max_alloc_size), FIELD(total_size), FIELD(max_alloc_is_ceiling),
           FIELD(total_is_ceiling), FIELD(spilled), OPTIONAL(overhead));
#undef THIS

#define THIS struct setting
CODEC_TYPE(setting_type, FIELD(key), FIELD(value), OPTIONAL(origin));
#undef THIS

#define THIS struct variable
CODEC_TYPE(variable_type, FIELD(name), OPTIONAL(value), FIELD(obeyed));
#undef THIS

#define THIS struct driver_explanation
CODEC_TYPE(driver_explanation_type, FIELD(platform), FIELD(family), FIELD(version),
           RECORD(untouched, figures_type), RECORD(unlocked, figures_type),
           OPTIONAL_RECORD(proof, proof_type), RECORD(effective, figures_type), FIELD(heap_bound),
           FIELD(alloc_bound), RECORDS(variables, variable_type), FIELD(notes),
           OPTIONAL(next_step));
#undef THIS

#define THIS struct explanation
CODEC_TYPE(explanation_type, FIELD(device), FIELD(name), OPTIONAL(physical_size), FIELD(size),
           OPTIONAL(host_memory_size), RECORDS(settings, setting_type),
           RECORDS(drivers, driver_explanation_type));
#undef THIS

#define THIS struct bounds
CODEC_TYPE(bounds_type, FIELD(device), FIELD(platform), FIELD(slot), FIELD(heap_size),
           FIELD(max_alloc_size), OPTIONAL(max_svm_alloc_size), FIELD(overhead), FIELD(measured),
           FIELD(charge_use_host_ptr), FIELD(charge_alloc_host_ptr), OPTIONAL(outside));
#undef THIS

#define THIS struct use
CODEC_TYPE(use_type, FIELD(device), OPTIONAL(used));
#undef THIS

#define THIS struct waiter
CODEC_TYPE(waiter_type, FIELD(uid), FIELD(size), FIELD(devices), FIELD(waited_ms));
#undef THIS

#define THIS struct count
CODEC_TYPE(count_type, FIELD(reason), FIELD(count));
#undef THIS

#define THIS struct progress
CODEC_TYPE(progress_type, FIELD(device), FIELD(platform), FIELD(message));
#undef THIS

#define THIS struct verdict
CODEC_TYPE(verdict_type, FIELD(device), FIELD(platform), FIELD(outcome),
           OPTIONAL_RECORD(proof, proof_type), OPTIONAL(message));
#undef THIS
