/*
 * Measures the devices that live in host memory. A buffer comes out of the host's available memory
 * only once it is touched, so on these devices a job's measured use is its touched buffers.
 */
#pragma once

/* See ledger_io.read_host. */
void host_memory_read(void *context);
