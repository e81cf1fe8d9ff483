/* Tells when a GPU is bound to its kernel driver or unbound from it. */
#pragma once

#include <systemd/sd-device.h>
#include <uv.h>

struct hotplug {
    void (*on_change)(void *context); /* once a burst of events has settled */
    void *context;

    sd_event *event;
    sd_device_monitor *monitor;
    uv_poll_t poll;
    uv_timer_t settle;
};

/* Returns 0 or a negative errno. */
int hotplug_start(struct hotplug *hotplug, uv_loop_t *loop);
