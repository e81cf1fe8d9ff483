/* Finds the word that a mistyped one was meant to be. */
#pragma once

#include "proto/basics.h"

/* Start with only `typed` set, and offer every right word. */
struct guess {
    const char *typed;
    const char *best; /* nullptr while nothing is close */
    size_t distance;
};

void guess_offer(struct guess *guess, const char *word);
