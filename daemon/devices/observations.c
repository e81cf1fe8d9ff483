#include "daemon/devices/observations.h"

#define THIS struct probed_device
static CODEC_TYPE(probed_device_type, FIELD(platform), FIELD(name), FIELD(vendor), FIELD(vendor_id),
                  FIELD(version), FIELD(type), FIELD(key), FIELD(ordinal), OPTIONAL(uuid),
                  OPTIONAL(pci), RECORD(figures, figures_type), FIELD(alignment),
                  FIELD(compute_units), FIELD(unified_memory), FIELD(svm), FIELD(partition),
                  OPTIONAL(physical_size), FIELD(drives_display), FIELD(nodes),
                  OPTIONAL(gpu_instance));
#undef THIS

#define THIS struct probe_line
CODEC_TYPE(probe_line_type, OPTIONAL_RECORD(device, probed_device_type), OPTIONAL(problem),
           OPTIONAL(done));
#undef THIS

#define THIS struct sample_target
static CODEC_TYPE(sample_target_type, FIELD(device), FIELD(source), OPTIONAL(uuid), OPTIONAL(pci),
                  FIELD(partition), FIELD(size));
#undef THIS

#define THIS struct process_use
static CODEC_TYPE(process_use_type, FIELD(pid), FIELD(used));
#undef THIS

#define THIS struct sample
static CODEC_TYPE(sample_type, FIELD(device), FIELD(source), OPTIONAL(free), OPTIONAL(problem),
                  FIELD(computing), RECORDS(processes, process_use_type));
#undef THIS

#define THIS struct sample_request
CODEC_TYPE(sample_request_type, FIELD(host_root), RECORDS(targets, sample_target_type));
#undef THIS

#define THIS struct sample_reply
CODEC_TYPE(sample_reply_type, RECORDS(samples, sample_type));
#undef THIS

#define THIS struct proof_task
CODEC_TYPE(proof_task_type, FIELD(host_root), FIELD(library), FIELD(platform), FIELD(key),
           FIELD(ordinal), FIELD(most_buffer), FIELD(most_total),
           OPTIONAL_RECORD(target, sample_target_type));
#undef THIS

#define THIS struct proof_line
CODEC_TYPE(proof_line_type, OPTIONAL(progress), OPTIONAL_RECORD(proof, proof_type),
           OPTIONAL(problem));
#undef THIS
