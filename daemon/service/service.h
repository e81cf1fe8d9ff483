/* Starts and stops the daemon's parts, and keeps them in line with each other. */
#pragma once

#include "daemon/service/state.h"

/* `options`, `dispatch`, `loop` and `config` are set. */
bool service_start(struct service *service, struct fault *fault);

/* Ends the helpers and removes the socket. False if the daemon must be started again. */
bool service_stop(struct service *service);

/* Takes note of time and of deaths. It runs before each request, and before the loop sleeps. */
void service_refresh(struct service *service);
