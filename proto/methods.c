#include "proto/methods.h"

#define THIS struct device_request
static CODEC_TYPE(device_request_type, OPTIONAL(device));
#undef THIS

#define THIS struct limits_request
#define ABOUT_CALLER                                                                     \
    OPTIONAL(visible), OPTIONAL(untouched), OPTIONAL(pointer_bits), OPTIONAL(variables), \
        OPTIONAL(id)
static CODEC_TYPE(limits_request_type, OPTIONAL(device), OPTIONAL(platform), OPTIONAL(when_idle),
                  ABOUT_CALLER);
static CODEC_TYPE(fit_request_type, FIELD(size), OPTIONAL(device), OPTIONAL(platform),
                  ABOUT_CALLER);
static CODEC_TYPE(attach_request_type, FIELD(api), OPTIONAL(in_steps), ABOUT_CALLER);
#undef THIS

#define THIS struct verify_request
static CODEC_TYPE(verify_request_type, OPTIONAL(device), OPTIONAL(only_new));
#undef THIS

#define THIS struct reserve_request
static CODEC_TYPE(reserve_request_type, FIELD(size), OPTIONAL(devices), OPTIONAL(name),
                  OPTIONAL(ttl_ms), OPTIONAL(uid), OPTIONAL(wait_ms), OPTIONAL(among),
                  OPTIONAL(parent), OPTIONAL(take_all), OPTIONAL(token));
#undef THIS

#define THIS struct resize_request
static CODEC_TYPE(resize_request_type, OPTIONAL(id), FIELD(size), OPTIONAL(name), OPTIONAL(uid));
#undef THIS

#define THIS struct release_request
static CODEC_TYPE(release_request_type, OPTIONAL(id), OPTIONAL(name), OPTIONAL(uid));
#undef THIS

#define THIS struct join_request
static CODEC_TYPE(join_request_type, OPTIONAL(id), OPTIONAL(pid));
#undef THIS

#define THIS struct extend_request
static CODEC_TYPE(extend_request_type, FIELD(device), FIELD(size));
#undef THIS

#define THIS struct devices_reply
static CODEC_TYPE(devices_reply_type, RECORDS(devices, device_info_type),
                  RECORDS(problems, problem_type), OPTIONAL(probing),
                  OPTIONAL_RECORDS(aliases, alias_type));
#undef THIS

#define THIS struct limits_reply
static CODEC_TYPE(limits_reply_type, RECORDS(limits, limits_type), FIELD(environment),
                  FIELD(conflicts), OPTIONAL(untouched));
#undef THIS

#define THIS struct fit_reply
static CODEC_TYPE(fit_reply_type, RECORDS(fits, fit_type), OPTIONAL(untouched));
#undef THIS

#define THIS struct explain_reply
static CODEC_TYPE(explain_reply_type, RECORDS(explanations, explanation_type),
                  RECORDS(problems, problem_type));
#undef THIS

#define THIS struct verify_reply
static CODEC_TYPE(verify_reply_type, OPTIONAL_RECORD(progress, progress_type),
                  OPTIONAL_RECORDS(verdicts, verdict_type));
#undef THIS

#define THIS struct capacity_reply
static CODEC_TYPE(capacity_reply_type, RECORDS(capacity, capacity_type));
#undef THIS

#define THIS struct reservation_reply
static CODEC_TYPE(reservation_reply_type, RECORD(reservation, reservation_info_type));
#undef THIS

#define THIS struct reservations_reply
static CODEC_TYPE(reservations_reply_type, RECORDS(reservations, reservation_info_type),
                  OPTIONAL_RECORDS(ended, reservation_info_type));
#undef THIS

#define THIS struct attach_reply
static CODEC_TYPE(attach_reply_type, FIELD(reservation), FIELD(epoch), RECORDS(bounds, bounds_type),
                  RECORD(table, devices_reply_type), OPTIONAL(untouched), OPTIONAL(signature));
#undef THIS

#define THIS struct extend_reply
static CODEC_TYPE(extend_reply_type, FIELD(granted), FIELD(heap_size), FIELD(bound));
#undef THIS

#define THIS struct use_reply
static CODEC_TYPE(use_reply_type, RECORDS(use, use_type));
#undef THIS

#define THIS struct statistics_reply
static CODEC_TYPE(statistics_reply_type, RECORDS(waiters, waiter_type), FIELD(granted),
                  RECORDS(refusals, count_type));
#undef THIS

const struct method method_list_devices = {"io.gpumem.ListDevices", &empty_type,
                                           &devices_reply_type};
const struct method method_get_limits = {"io.gpumem.GetLimits", &limits_request_type,
                                         &limits_reply_type};
const struct method method_fit = {"io.gpumem.Fit", &fit_request_type, &fit_reply_type};
const struct method method_explain = {"io.gpumem.Explain", &device_request_type,
                                      &explain_reply_type};
const struct method method_verify = {"io.gpumem.Verify", &verify_request_type, &verify_reply_type};
const struct method method_get_capacity = {"io.gpumem.GetCapacity", &device_request_type,
                                           &capacity_reply_type};
const struct method method_reserve = {"io.gpumem.Reserve", &reserve_request_type,
                                      &reservation_reply_type};
const struct method method_resize = {"io.gpumem.Resize", &resize_request_type,
                                     &reservation_reply_type};
const struct method method_release = {"io.gpumem.Release", &release_request_type, &empty_type};
const struct method method_list_reservations = {"io.gpumem.ListReservations", &empty_type,
                                                &reservations_reply_type};
const struct method method_join = {"io.gpumem.Join", &join_request_type, &reservation_reply_type};
const struct method method_attach = {"io.gpumem.Attach", &attach_request_type, &attach_reply_type};
const struct method method_extend = {"io.gpumem.Extend", &extend_request_type, &extend_reply_type};
const struct method method_get_use = {"io.gpumem.GetUse", &empty_type, &use_reply_type};
const struct method method_get_statistics = {"io.gpumem.GetStatistics", &empty_type,
                                             &statistics_reply_type};
const struct method method_reload = {"io.gpumem.Reload", &empty_type, &empty_type};
const struct method method_rescan = {"io.gpumem.Rescan", &empty_type, &empty_type};
